#pragma once

#include <halfstep/train/tracing.hpp>

#include <functional>
#include <optional>
#include <string>

namespace halfstep::detail {

/// Chooses the micro-batch, and whether to recompute.
struct MicroBatchSearch {
  std::function<TracedStep(Index micro_batch, bool recompute)> trace;
  /// Why micro-batches would change what is learned, or an empty string. It is asked only if the batch does not fit.
  std::function<std::string()> obstacle;
  Index batch;
  Index micro_batch;  ///< 0 leaves it open.
  std::optional<bool> recompute;
  bool wide_state;
  /// The rows that the worst batch's products need, for an ordinary batch to keep the device busy.
  double efficient_rows;

  TracedStep choose() const;

 private:
  Index most() const { return micro_batch > 0 ? least(micro_batch, batch) : batch; }

  /// The fewest equal parts that fit, or else the smallest part that is allowed.
  TracedStep largest(bool recomputing) const;

  TracedStep refuse_unless_it_fits(TracedStep step) const;
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/micro_batch_search.ipp>
#endif
