#pragma once

#include <halfstep/optim/step_result.hpp>
#include <halfstep/tensor/state.hpp>
#include <halfstep/train/progress.hpp>

#include <vector>

namespace halfstep::detail {

/// Holds the results of steps until the next report, since reading one waits for the device.
class StepLog {
 public:
  struct Entry {
    StepResult result;
    std::vector<Index> rows;
    std::uint64_t random_step;  ///< With `rows`, all that it takes to run the batch again.
  };

  const std::vector<Entry>& unread() const { return unread_; }

  void begin_epoch();

  void add(Entry entry);

  /// Reads the results, of which there must be some, into the figures of a run.
  void read_into(Progress& progress);

  void visit_state(const State& state);

 private:
  std::vector<Entry> unread_;
  Index epoch_examples_ = 0;
  double epoch_sum_ = 0;
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/step_log.ipp>
#endif
