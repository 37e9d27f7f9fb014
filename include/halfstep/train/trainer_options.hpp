#pragma once

#include <halfstep/train/progress.hpp>

#include <functional>
#include <optional>

namespace halfstep {

/// For `Trainer`.
struct TrainerOptions {
  Index epochs = 1;
  /// If positive, the run ends after this many steps or its epochs, whichever comes first.
  Index max_steps = 0;
  /// Examples per update. An epoch's last batch may be shorter.
  Index batch = 32;
  /// Examples per forward pass; 0 takes as many as fit. It changes the memory needed, not the update, BatchNorm aside.
  Index micro_batch = 0;
  /// The order depends only on the number of rows, the seed and the epoch. Beyond 4,194,304 rows it takes no memory.
  bool shuffle = true;
  /// A report waits for the device, so by default they come five times a second. If positive, every so many steps.
  Index report_every = 0;
  /// Called after each epoch and after the last step, in evaluation mode.
  std::function<Metrics()> evaluate{};
  StopToken stop{};
  /// Leave out each epoch's last batch if it is short.
  bool drop_last = false;
  /// For the whole process on the training device. 0 takes what the device or container has free. A container's limit
  /// is the lowest `memory.max`, `memory.high` or `memory.limit_in_bytes` of its cgroup and that group's parents.
  Index memory_limit_bytes = 0;
  /// Whether `recompute_if_needed` recomputes. By default it does if the context says so, or if memory is short.
  std::optional<bool> recompute{};
  /// Runs the largest forward pass that `evaluate` would at this micro-batch, so that the plan covers it.
  std::function<void(Index micro_batch)> plan_evaluation{};
  /// Turn it off for a loss that cannot be called without values. Nothing is then fitted or refused.
  bool plan_memory = true;
  /// Give each batch examples of alike `size_of`, which saves a model that pads them. It sorts each run of 64 batches,
  /// and shuffles the batches. Our models do not pad, and where size goes with the label, this makes batches less
  /// mixed.
  bool group_by_size = false;
  /// Threads that call `data.batch` ahead of the step. It must then be safe for that, and leave the context alone. The
  /// order and the result stay the same, and an exception reaches `fit` at its own step.
  int readers = 0;
  /// If positive, evaluations come every so many steps, and not after each epoch.
  Index evaluate_every = 0;
  /// On a GPU, submit each step as a CUDA graph, which changes no bit. Turn it off if the loss itself waits for the
  /// GPU.
  bool graphs = true;
};

namespace detail {

inline Index examples_per_epoch(const TrainerOptions& options, Index examples) {
  return options.drop_last ? examples - examples % options.batch : examples;
}

}  // namespace detail

/// The steps that a run over so many examples takes: the length for its schedule.
Index total_steps(const TrainerOptions& options, Index examples);

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/trainer_options.ipp>
#endif
