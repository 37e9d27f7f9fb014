#pragma once

#include <halfstep/train/trainer_options.hpp>

namespace halfstep {

HALFSTEP_CORE_INLINE Index total_steps(const TrainerOptions& options, Index examples) {
  detail::require(
      options.epochs > 0 && options.batch > 0 && options.micro_batch >= 0 && options.max_steps >= 0,
      "Trainer: epochs and batch must be positive, and micro_batch and max_steps not negative, but they are ",
      options.epochs, ", ", options.batch, ", ", options.micro_batch, " and ", options.max_steps);
  // Checkpoints hold counts as doubles.
  constexpr Index largest = (Index{1} << 53) - 1;
  detail::require(options.batch <= largest && options.micro_batch <= largest, "Trainer: a batch of ", options.batch,
                  " in micro-batches of ", options.micro_batch, " is too large to count");
  const Index per_epoch = detail::ceil_div(detail::examples_per_epoch(options, examples), options.batch);
  const bool countable = per_epoch == 0 || options.epochs <= largest / per_epoch;
  detail::require(countable || (options.max_steps > 0 && options.max_steps <= largest), "Trainer: ", options.epochs,
                  " epochs of ", per_epoch, " steps are too many to count; ask for fewer, or limit the steps");
  if (!countable) return options.max_steps;
  const Index steps = options.epochs * per_epoch;
  return options.max_steps > 0 ? detail::least(steps, options.max_steps) : steps;
}

}  // namespace halfstep
