#pragma once

#include <halfstep/ops/gather.hpp>
#include <halfstep/ops/reshape.hpp>

#include <memory>
#include <numeric>
#include <vector>

// Into and out of unpadded sequences.
namespace halfstep {
namespace detail {

template <class P, class D>
const Layout& require_sequences(const Activation<P, D>& x, const char* op) {
  require(layout_of(x) != nullptr, op, ": needs sequences, but got a plain tensor of shape ", x.shape(),
          "; embed a TokenBatch, or use pack() or as_sequences()");
  return layout_of(x);
}

template <class P, class D>
Activation<P, D> end_token(const char* name, const Activation<P, D>& x, bool last) {
  const auto& layout = *require_sequences(x, name);
  std::vector<std::int32_t> rows;
  for (Index i = 0; i < layout.count(); ++i) {
    require(layout.lengths[i] > 0, name, ": sequence ", i, " is empty");
    rows.push_back(layout.offsets->host[i] + (last ? layout.lengths[i] - 1 : 0));
  }
  return gather(name, x, around(x.shape(), 0), std::make_shared<IndexList>(runtime_of(x.context()), std::move(rows)),
                x.shape().with(0, layout.count()), nullptr);
}

}  // namespace detail

/// Declares that the rows are sequences of these lengths, end to end.
template <class P, class D, class Range = std::initializer_list<Index>>
Activation<P, D> as_sequences(const Activation<P, D>& x, const Range& lengths) {
  auto sizes = detail::to_int32(lengths, "as_sequences");
  const Index rows = std::accumulate(sizes.begin(), sizes.end(), Index{0});
  detail::require(x.shape().rank() > 0 && rows == x.shape()[0], "as_sequences: the lengths add up to ", rows,
                  " rows, but the shape is ", x.shape());
  return detail::view("as_sequences", x, x.shape(),
                      std::make_shared<detail::SequenceLayout>(detail::runtime_of(x.context()), std::move(sizes)));
}

/// Takes [sequences, length, ...] to the rows whose mask is not 0. The others are never read.
template <class P, class D, class Int>
Activation<P, D> pack(const Activation<P, D>& x, const HostTensor<Int>& mask) {
  const Shape& shape = x.shape();
  detail::require(
      shape.rank() >= 2 && mask.shape == Shape{shape[0], shape[1]} && std::ssize(mask.values) == mask.shape.elements(),
      "pack: the mask ", mask.shape, " must cover the first two axes of ", shape);
  std::vector<std::int32_t> rows, lengths(shape[0]);
  for (std::int32_t i = 0; i < std::ssize(mask.values); ++i) {
    if (mask.values[i] == 0) continue;
    rows.push_back(i);
    ++lengths[i / shape[1]];
  }
  detail::Runtime& runtime = detail::runtime_of(x.context());
  return detail::gather("pack", x, {1, mask.shape.elements(), shape.elements(2, shape.rank())},
                        std::make_shared<detail::IndexList>(runtime, rows), shape.without(0).with(0, std::ssize(rows)),
                        std::make_shared<detail::SequenceLayout>(runtime, std::move(lengths)));
}

/// Takes sequences to [sequences, longest, ...], with zeros after each one's end.
template <class P, class D>
Activation<P, D> pad(const Activation<P, D>& x) {
  const auto& layout = *detail::require_sequences(x, "pad");
  std::vector<std::int32_t> rows(layout.count() * layout.longest, -1);
  for (Index i = 0; i < layout.count(); ++i) {
    const auto first = rows.begin() + i * layout.longest;
    std::iota(first, first + layout.lengths[i], layout.offsets->host[i]);
  }
  return detail::gather("pad", x, detail::around(x.shape(), 0),
                        std::make_shared<detail::IndexList>(detail::runtime_of(x.context()), std::move(rows)),
                        detail::splice(x.shape(), 0, {layout.count(), layout.longest}), nullptr);
}

/// Each sequence's first row.
template <class P, class D>
Activation<P, D> first_token(const Activation<P, D>& x) {
  return detail::end_token("first_token", x, false);
}

/// Each sequence's last row.
template <class P, class D>
Activation<P, D> last_token(const Activation<P, D>& x) {
  return detail::end_token("last_token", x, true);
}

/// The mean of each sequence's rows; zeros for an empty one.
template <class P, class D>
Activation<P, D> mean_pool(const Activation<P, D>& x) {
  using Kernel = detail::kernel::MeanPool<typename P::compute>;
  detail::Op<P, D> op("mean_pool", x);
  const detail::Layout& layout = detail::require_sequences(x, op.name());
  const detail::kernel::Rows rows{layout->count(), detail::around(x.shape(), 0).inner};
  const auto out = op.allocate(rows.rows * rows.width);
  op.launch(Kernel{rows, layout->ragged().offsets, x.tensor().data(), out.data(), false});
  return op.result(out, x.shape().with(0, rows.rows), nullptr, [=](auto& back) {
    const auto dx = back.allocate(layout->rows() * rows.width);
    back.launch(Kernel{rows, layout->ragged().offsets, back.gradient.data(), dx.data(), true});
    back.give(0, dx);
  });
}

}  // namespace halfstep
