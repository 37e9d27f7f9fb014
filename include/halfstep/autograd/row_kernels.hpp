#pragma once

#include <halfstep/autograd/parameter_state.hpp>
#include <halfstep/backend/kernels/catch_up.hpp>
#include <halfstep/backend/kernels/gather.hpp>

#include <cmath>

namespace halfstep::detail {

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
            kernel::CatchUp<Stored<P>>{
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
    sizeof(kernel::LoggedUpdate<A>), &catch_up<P, D>,
    [](const ParameterState& table, const kernel::Slot* slot, const kernel::StepRecord* record) {
      const Backlog& backlog = *table.backlog();
      auto* log = reinterpret_cast<kernel::LoggedUpdate<A>*>(backlog.log.data());
      launch<D>(table.runtime(),
                kernel::LogUpdate<A>{{}, slot, record, log, backlog.done.data() + table.shape[0], backlog.done.data()});
    },
    [](const ParameterState& table, const std::int32_t* places, Index count, void* out) {
      const RowGradient& gradient = table.sparse.table->gradient;
      launch<D>(table.runtime(), kernel::Gather<A>{{1, gradient.capacity, table.width()},
                                                   count,
                                                   places,
                                                   static_cast<const A*>(gradient.values->data()),
                                                   static_cast<A*>(out)});
    }};

}  // namespace halfstep::detail
