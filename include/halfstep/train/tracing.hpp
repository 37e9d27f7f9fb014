#pragma once

#include <halfstep/backend/host_memory.hpp>
#include <halfstep/backend/runtime.hpp>
#include <halfstep/train/memory_plan.hpp>

#include <optional>
#include <tuple>

namespace halfstep::detail {

/// What a trace has shown of one way to run a step.
struct TracedStep {
  MemoryPlan plan;
  Index pool_bytes;  ///< What the arena has to add for it.
  double product_rows;
  bool may_recompute, read_values;
  std::map<const void*, std::function<void()>> provisions;
  Index host_batch_bytes;
  Index arena_bytes = 0;  ///< All that the arena may take.
  /// The batch, whether BatchNorm trains, and whether to recompute: a choice holds while these do.
  std::tuple<Index, bool, std::optional<bool>> premises{};
};

/// While it lives, a context takes no memory and runs no kernel. Afterwards all is as it was before.
class Tracing {
 public:
  Tracing(Runtime& runtime, bool recompute)
      : runtime_(runtime),
        trace_{runtime.arena.for_tracing(), ++runtime.traces},
        random_(runtime.random),
        recomputing_(runtime, recompute) {
    runtime.trace = &trace_;
    trace_.on_large_upload = [this] { most_resident_ = std::max(most_resident_, resident_bytes()); };
  }
  Tracing(const Tracing&) = delete;
  Tracing& operator=(const Tracing&) = delete;

  ~Tracing() {
    for (const auto& change : trace_.undo) change.second();
    runtime_.trace = nullptr;
    runtime_.random = random_;
  }

  Trace& trace() { return trace_; }

  /// Its allowance covers only the arena's own gaps.
  [[gnu::cold]] TracedStep result(Index micro_batch) const {
    const Arena& arena = trace_.arena;
    const BytesByPurpose& held = arena.at_peak();
    // Other batches leave other gaps.
    const Index pool = round_up(arena.reach() + arena.reach() / 32, Index{4096});
    return {{.micro_batch = micro_batch,
             .recompute = runtime_.recomputing && trace_.may_recompute,
             .weights = held[Purpose::weights],
             .gradients = held[Purpose::gradients] + held[Purpose::step_gradients],
             .optimizer_state = held[Purpose::optimizer_state],
             .activations = held[Purpose::activations],
             .workspace = held[Purpose::workspace],
             .allowance = arena.most_reserved() + arena.granted(pool) - arena.use().peak_bytes},
            pool,
            trace_.right_operands > 0 ? trace_.multiply_adds / trace_.right_operands : 0,
            trace_.may_recompute,
            trace_.read_values,
            trace_.provisions,
            std::max<Index>(0, most_resident_ - resident_bytes())};
  }

 private:
  Runtime& runtime_;
  Trace trace_;
  RandomPosition random_;
  Recomputing recomputing_;
  Index most_resident_ = 0;
};

}  // namespace halfstep::detail
