#pragma once

#include <halfstep/backend/kernels/step.hpp>
#include <halfstep/tensor/tensor.hpp>

#include <optional>
#include <utility>

namespace halfstep {
namespace detail {

struct RecordPlace {
  Buffer<kernel::StepRecord> page;
  Index line = 0;

  kernel::StepRecord* data() const { return page.data() + line; }
};

/// Steps' records share a page, so that memory does not depend on how many results wait to be read.
class RecordBook {
 public:
  static constexpr Index lines = 256;

  RecordPlace next(Runtime& runtime);

 private:
  RecordPlace last_;
};

}  // namespace detail

/// What a step did. It stays on the device until it is first read, which waits, and throws if training has failed.
class StepResult {
 public:
  /// The gradients were not finite, so nothing moved but the loss scale.
  bool skipped() const { return record().skipped; }
  /// The global norm of the true gradients, before clipping.
  double norm() const { return record().norm; }
  /// The loss scale that the gradients had.
  double scale() const { return record().scale; }
  /// The mean loss over the step's micro-batches.
  double loss() const { return record().loss; }
  /// The optimizer's base rate after the schedule.
  double lr() const { return base_rate_ * record().rate_factor; }
  /// How many updates the optimizer has made, this one included.
  Index updates() const { return record().updates; }

 private:
  friend detail::Access;
  StepResult(detail::RecordPlace place, double base_rate)
      : device_(std::move(place.page)), line_(place.line), base_rate_(base_rate) {}

  const detail::kernel::StepRecord& record() const;

  mutable detail::Buffer<detail::kernel::StepRecord> device_;
  Index line_;
  mutable std::optional<detail::kernel::StepRecord> host_;
  double base_rate_;
};

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/optim/step_result.ipp>
#endif
