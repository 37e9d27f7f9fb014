#pragma once

#include <halfstep/autograd/parameter_state.hpp>
#include <halfstep/host/limits.hpp>
#include <halfstep/train/tracing.hpp>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE Tracing::Tracing(Runtime& runtime, bool recompute)
    : runtime_(runtime),
      trace_{runtime.arena.for_tracing(runtime.compiles), ++runtime.traces},
      random_(runtime.random),
      recomputing_(runtime, recompute) {
  runtime.begin_trace();
  runtime.trace = &trace_;
  tape_state(runtime).preserve = &preserve;
  trace_.on_large_upload = [this] { most_resident_ = std::max(most_resident_, resident_bytes()); };
}

HALFSTEP_CORE_INLINE Tracing::~Tracing() {
  for (const auto& change : trace_.undo) change.second();
  runtime_.trace = nullptr;
  runtime_.end_trace();
  runtime_.random = random_;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE TracedStep Tracing::result(Index micro_batch) const {
  const Arena& arena = trace_.arena;
  const BytesByPurpose& held = arena.at_peak();
  // Other batches leave other gaps.
  const Index pool = round_up(arena.reach() + arena.reach() / 32, Index{4096});
  return {.plan = {.micro_batch = micro_batch,
                   .recompute = runtime_.recomputing && trace_.may_recompute,
                   .weights = held[Purpose::weights],
                   .gradients = held[Purpose::gradients] + held[Purpose::step_gradients],
                   .optimizer_state = held[Purpose::optimizer_state],
                   .activations = held[Purpose::activations],
                   .workspace = held[Purpose::workspace],
                   .allowance = arena.most_reserved() + arena.granted(pool) - arena.use().peak_bytes},
          .pool_bytes = pool,
          .product_rows = trace_.right_operands > 0 ? trace_.multiply_adds / trace_.right_operands : 0,
          .may_recompute = trace_.may_recompute,
          .read_values = trace_.read_values,
          .provisions = trace_.provisions,
          .host_batch_bytes = most(0, most_resident_ - resident_bytes())};
}

}  // namespace halfstep::detail
