#pragma once

#include <halfstep/autograd/row_kernels.hpp>
#include <halfstep/ops/gather.hpp>

namespace halfstep {
namespace detail {

template <class P, class D>
void add_to_table(const Backward<P, D>& back, const ParameterUse<P>& use, IndexList& ids) {
  using A = typename P::accumulator;
  ParameterState& table = *use.state;
  const kernel::Around axes = around(table.shape, 0);
  const bool accumulate = back.reach(use);
  if (table.sparse.dense || table.size() == 0) {
    if (!accumulate) table.gradient_buffer<A>().zero();
    return back.launch(ids.scatter(axes, back.gradient.data(), table.gradient_buffer<A>().data()));
  }
  if (!table.sparse.table)
    table.sparse.table =
        TableRows{&row_kernels<P, D>, RowGradient{.place_of = std::vector<std::int32_t>(axes.length, -1)}};
  RowGradient& rows = table.sparse.table->gradient;
  if (!accumulate) rows.clear();
  const auto places = Buffer<std::int32_t>::copy_of(
      back.runtime, rows.admit(back.runtime, ids.host, axes.inner * Index{sizeof(A)}, table.sparse.planned_rows));
  provide_rows(use.state);
  auto scatter = ids.scatter(axes, back.gradient.data(), static_cast<A*>(rows.values->data()));
  scatter.ids = places.data();
  back.launch(scatter);
}

}  // namespace detail

/// Rows of a table. The gradient of a row that is used many times is summed in the accumulator's type.
/// Under AdamW, a table that no other op trains costs time and gradient memory only for the rows that are used.
template <class P, class D>
Activation<P, D> embedding(const Parameter<P, D>& table, const Indices<D>& indices) {
  const auto& ids = detail::Access::state(indices).list;
  detail::Op<P, D> op("embedding", detail::runtime_of(ids->device));
  const auto weight = op.use_rows(table);
  const auto axes = detail::around(table.shape(), 0);
  ids->require_below(axes.length, weight.state->path.empty() ? op.name() : weight.state->path.c_str());
  detail::Buffer<typename P::compute> out;
  if (weight.state->backlog()) {
    out = op.allocate(ids->device.size() * axes.inner);
    detail::catch_up<P, D>(op.runtime, *weight.state, {ids->device.size(), ids->device.data(), 0, out.data()});
  } else {
    out = detail::gather_rows(op, weight.data(), axes, *ids);
  }
  return op.result(out, detail::splice(table.shape(), 0, indices.shape()), detail::layout_of(indices),
                   [=](auto& back) { detail::add_to_table(back, weight, *ids); });
}

}  // namespace halfstep
