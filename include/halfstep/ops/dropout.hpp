#pragma once

#include <halfstep/autograd/op.hpp>

namespace halfstep {
namespace detail {

/// Takes the next random site of the step, unless dropout is off.
inline kernel::DropoutMask next_mask(Runtime& runtime, double rate, const char* op) {
  require(rate >= 0 && rate < 1, op, ": the dropout rate must be in [0, 1), but is ", rate);
  if (rate == 0 || !runtime.training) return {};
  RandomPosition& at = runtime.random;
  const RandomKey key = seeded(runtime.options.seed, "dropout").fork(at.step).fork(at.site++);
  return {key, at.first_example, rate};
}

/// Examples are the sequences, or else the first axis. `rows` is a whole number of rows for each step along that axis.
inline kernel::RowOwners owners_of(const Shape& shape, const Layout& layout, Index rows) {
  const Index parts = shape.rank() > 1 && rows > 0 ? rows / shape[0] : 1;
  if (!layout) return {nullptr, nullptr, parts};
  return {layout->sequence_of.data(), layout->positions->device.data(), parts};
}

template <class P, class D>
Activation<P, D> drop(const char* name, const Activation<P, D>& x, double rate, bool whole_examples) {
  using Kernel = kernel::Dropout<typename P::compute>;
  Op<P, D> op(name, x);
  const auto mask = next_mask(op.runtime, rate, name);
  if (!mask.active()) return x;
  const Shape shape = x.shape();
  const Layout& layout = layout_of(x);
  const int leading = shape.rank() <= 1 ? shape.rank()
                      : whole_examples  ? std::min(2, shape.rank() - 1)
                                        : shape.rank() - 1;
  const kernel::Rows rows{shape.elements(0, leading), shape.elements(leading, shape.rank())};
  const auto out = op.allocate(shape.elements());
  op.launch(Kernel{rows, x.tensor().data(), out.data(), mask, owners_of(shape, layout, rows.rows), whole_examples});
  return op.result(out, shape, layout, [=](auto& back) {
    const auto dx = back.reuse_gradient();
    back.launch(
        Kernel{rows, back.gradient.data(), dx.data(), mask, owners_of(shape, layout, rows.rows), whole_examples});
    back.give(0, dx);
  });
}

}  // namespace detail

/// In training, zeroes each element with probability `rate` and scales up the rest. No mask is stored.
template <class P, class D>
Activation<P, D> dropout(const Activation<P, D>& x, double rate) {
  return detail::drop("dropout", x, rate, false);
}

/// The same for whole examples, on a residual branch. It is also known as stochastic depth, and as drop path.
template <class P, class D>
Activation<P, D> drop_connect(const Activation<P, D>& x, double rate) {
  return detail::drop("drop_connect", x, rate, true);
}

}  // namespace halfstep
