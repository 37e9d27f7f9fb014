#pragma once

#include <halfstep/backend/kernels/catch_up.hpp>
#include <halfstep/ops/gather.hpp>

#include <cmath>

namespace halfstep {
namespace detail {

/// After how many updates without a gradient Adam's step has shrunk to a rounding error: 159 for its usual betas.
template <class A>
Index momentum_horizon(const kernel::UpdateRule& rule) {
  if (rule.betas[0] == 0) return 0;
  const double bits_lost_per_update = std::log2(std::sqrt(rule.betas[1]) / rule.betas[0]);
  const double updates = bits_lost_per_update > 0 ? NumberTraits<A>::digits / bits_lost_per_update : Backlog::capacity;
  return static_cast<Index>(std::ceil(std::min<double>(updates, Backlog::capacity)));
}

template <class P, class D>
void catch_up(Runtime& runtime, const ParameterState& table, const RowRequest& request) {
  using A = typename P::accumulator;
  using M = typename P::master;
  using T = typename P::compute;
  const Backlog& backlog = *table.backlog();
  const bool in_place = !request.narrow && !request.wide;
  void* const own_narrow = table.compute != table.master ? table.compute->data() : nullptr;
  launch<D>(runtime,
            kernel::CatchUp<P>{
                reinterpret_cast<const kernel::LoggedUpdate<A>*>(backlog.log.data()),
                backlog.done.data() + table.shape[0], backlog.done.data(), static_cast<const M*>(table.master->data()),
                reinterpret_cast<typename P::moment*>(backlog.moments[0].data()),
                reinterpret_cast<typename P::moment*>(backlog.moments[1].data()), backlog.rule,
                momentum_horizon<A>(backlog.rule), backlog.rounding, table.width(), request.count, request.ids,
                request.first_row, static_cast<T*>(in_place ? own_narrow : request.narrow),
                static_cast<M*>(in_place ? table.master->data() : request.wide), in_place, request.record});
}

template <class P, class D, class A = typename P::accumulator>
inline constexpr RowKernels row_kernels{
    sizeof(kernel::LoggedUpdate<A>), sizeof(A), &catch_up<P, D>,
    [](const ParameterState& table, const kernel::Slot* slot, const kernel::StepRecord* record) {
      const Backlog& backlog = *table.backlog();
      auto* log = reinterpret_cast<kernel::LoggedUpdate<A>*>(backlog.log.data());
      launch<D>(table.runtime(),
                kernel::LogUpdate<A>{{}, slot, record, log, backlog.done.data() + table.shape[0], backlog.done.data()});
    },
    [](const ParameterState& table, const std::int32_t* places, Index count, void* out) {
      const RowGradient& gradient = table.by_rows->gradient;
      launch<D>(table.runtime(), kernel::Gather<A>{{1, gradient.capacity, table.width()},
                                                   count,
                                                   places,
                                                   static_cast<const A*>(gradient.values->data()),
                                                   static_cast<A*>(out)});
    }};

template <class P, class D>
void add_to_table(const Backward<P, D>& back, const ParameterUse<P>& use, IndexList& ids) {
  using A = typename P::accumulator;
  ParameterState& table = *use.state;
  const kernel::Around axes = around(table.shape, 0);
  const bool accumulate = back.reach(use);
  if (table.dense || table.size() == 0) {
    if (!accumulate) table.gradient_buffer<A>().zero();
    return back.launch(ids.scatter(axes, back.gradient.data(), table.gradient_buffer<A>().data()));
  }
  if (!table.by_rows) table.by_rows = {&row_kernels<P, D>, {.place_of = std::vector<std::int32_t>(axes.length, -1)}};
  RowGradient& rows = table.by_rows->gradient;
  if (!accumulate) rows.clear();
  const auto places = Buffer<std::int32_t>::copy_of(
      back.runtime, rows.admit(back.runtime, ids.host, axes.inner * Index{sizeof(A)}, table.planned_rows));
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
