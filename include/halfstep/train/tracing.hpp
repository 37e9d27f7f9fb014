#pragma once

#include <halfstep/backend/runtime.hpp>
#include <halfstep/train/memory_plan.hpp>

#include <optional>

namespace halfstep::detail {

/// A choice of micro-batch holds while these do.
struct Premises {
  Index batch = 0;
  bool batch_norm = false;
  std::optional<bool> recompute{};

  bool operator==(const Premises&) const = default;
};

/// What a trace has shown of one way to run a step.
struct TracedStep {
  MemoryPlan plan;
  Index pool_bytes;  ///< What the arena has to add for it.
  double product_rows;
  bool may_recompute, read_values;
  std::map<const void*, std::function<void()>> provisions;
  Index host_batch_bytes;
  Index arena_bytes = 0;  ///< All that the arena may take.
  Premises premises{};

  /// A compiler places gradients, activations and workspace by itself, and gives one figure for them all.
  void take_compiled_peak(Index bytes) {
    plan.activations = most(0, bytes - plan.weights - plan.optimizer_state);
    plan.gradients = 0;
    plan.workspace = 0;
    plan.allowance = 0;
    pool_bytes = 0;
    arena_bytes = 0;
  }
};

/// While it lives, a context takes no memory and runs no kernel. Afterwards all is as it was before.
class Tracing {
 public:
  Tracing(Runtime& runtime, bool recompute);
  Tracing(const Tracing&) = delete;
  Tracing& operator=(const Tracing&) = delete;

  ~Tracing();

  Trace& trace() { return trace_; }

  /// Its allowance covers only the arena's own gaps.
  TracedStep result(Index micro_batch) const;

 private:
  Runtime& runtime_;
  Trace trace_;
  RandomPosition random_;
  Recomputing recomputing_;
  Index most_resident_ = 0;
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/tracing.ipp>
#endif
