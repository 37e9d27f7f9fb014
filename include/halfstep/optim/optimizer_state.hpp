#pragma once

#include <halfstep/optim/reducer.hpp>
#include <halfstep/optim/schedule.hpp>
#include <halfstep/optim/step_result.hpp>
#include <halfstep/optim/weight_average.hpp>
#include <halfstep/tensor/state.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace halfstep {

/// Other settings for the parameters that any pattern selects. Where groups overlap, the later one wins.
struct ParameterGroup {
  std::vector<std::string> match{};
  std::optional<double> lr{};
  std::optional<double> weight_decay{};
};

namespace detail {

/// The fields that every optimizer's options have.
struct CommonOptions {
  double lr, weight_decay;
  bool decay_vectors;
  double clip_norm;
  Schedule schedule;
  std::span<const ParameterGroup> groups;

  template <class Options>
  static CommonOptions of(const Options& options) {
    return {.lr = options.lr,
            .weight_decay = options.weight_decay,
            .decay_vectors = options.decay_vectors,
            .clip_norm = options.clip_norm,
            .schedule = options.schedule,
            .groups = options.groups};
  }
};

/// How one policy's update departs from the built-in rules.
struct SpecialUpdate {
  const StepKernels* policy;
  ApplyTrustRatios adapt_rates = nullptr;  ///< Changes the slots' rates just before the update.
  /// Takes the place of the rule.
  std::function<void(Runtime&, const kernel::SlotRange&, const kernel::StepRecord*)> own_rule{};
  int own_moments = 0;
};

/// An optimizer's gradients, laid out for one launch per policy.
struct GradientTable {
  struct Range {
    const StepKernels* policy;
    kernel::SlotRange slots;
  };
  /// A table's slot, which covers the rows that have a gradient.
  struct Rows {
    TrainedTensor* tensor;
    Index slot;
    Buffer<std::int32_t> ids;
  };

  Buffer<kernel::Slot> slots;
  std::vector<Range> ranges;
  RecordPlace record;
  std::vector<Rows> rows;
};

/// What an Optimizer is, whatever its rule.
class OptimizerState {
 public:
  OptimizerState(std::string name, const ParameterList& parameters, const CommonOptions& options,
                 const kernel::UpdateRule& rule);

  /// Keeps the first for each policy.
  void add_special_update(SpecialUpdate update);

  const std::string& name() const { return name_; }
  const std::string& precision() const { return precision_; }
  Runtime& runtime() const { return tensors_.front().parameter->runtime(); }
  const StepKernels& kernels() const { return *tensors_.front().kernels; }
  std::vector<TrainedTensor>& tensors() { return tensors_; }
  const std::vector<TrainedTensor>& tensors() const { return tensors_; }

  Index updates() const;

  bool needs_scaling() const;

  bool has_statistics() const;

  /// Whether it has yet to step, and will keep something from each step for the next.
  bool is_new_with_state() const { return !has_stepped_ && (moment_count() > 0 || schedule_(0) != schedule_(1)); }

  /// Throws if so many more updates would pass the end of the schedule, where the rate is 0. It waits for the device
  /// only if steps may have been skipped that would make the difference.
  void require_schedule_for(Index steps);

  /// Before any optimizer of a step measures, since several may share a table.
  void prepare_gradients() const;

  /// Takes the gradients' norm, and tells the accumulation whether it is finite. With `unscale`, stores the true
  /// gradients.
  GradientTable measure(const Accumulation& accumulation, bool unscale);

  /// Updates or skips, as the device decides, and consumes the gradients either way.
  StepResult update(const GradientTable& table, const Accumulation& accumulation, kernel::ScalerState* scaler,
                    const kernel::ScaleRule& scale_rule);

  /// A copy for a trace to step, which leaves this one and the parameters as they were.
  OptimizerState for_tracing(Trace& trace) const;

  /// What the trainable tensors that have never had a gradient would take with one.
  Index bytes_not_yet_taken() const;

  /// The paths of the trainable tensors that have had no gradient.
  std::vector<std::string> never_reached() const;

  /// Throws unless `kept` has every parameter that this trains. `keeper` is what would otherwise lose one.
  void require_kept(const ParameterList& kept, const char* keeper) const;

  void keep_average(const AverageOptions& options);
  bool keeps_average() const { return averaging_.has_value(); }
  AverageScope use_average();
  void adopt_average();

  void visit_state(const State& state);

  double rate_factor = 1;
  bool compared_with_ranks = false;
  std::shared_ptr<Accumulation> last_accumulation;

 private:
  void apply(const ParameterGroup& group, const std::vector<std::string>& paths);

  void validate() const;

  void require_average(const char* op) const;

  void require_own_weights(const char* action) const;

  const SpecialUpdate* special_update_of(const StepKernels* policy) const;

  int moment_count() const;

  /// One for each tensor, since one that is thawed late needs its own bias correction, then the optimizer's.
  void make_counts();

  GradientTable make_table();

  /// Narrows the last slot to the rows that have a gradient, and returns the size that the gradient has room for.
  Index cover_rows(GradientTable& table, TrainedTensor& tensor, std::vector<kernel::Slot>& slots) const;

  kernel::Slot make_slot(TrainedTensor& tensor, Index first_task);

  void decide(const GradientTable& table, const Accumulation& accumulation, kernel::ScalerState* scaler,
              const kernel::ScaleRule& scale_rule) const;

  void move_weights(const GradientTable& table, const GradientTable::Range& range) const;

  std::string name_, precision_;
  kernel::UpdateRule rule_;
  double rate_, max_norm_;
  Schedule schedule_;
  std::vector<SpecialUpdate> special_updates_;
  std::vector<TrainedTensor> tensors_;
  Buffer<Index> counts_;
  RecordBook records_;
  std::optional<AverageOptions> averaging_;
  std::weak_ptr<void> average_in_use_;
  Index most_updates_ = 0;  // The host does not know which steps were skipped.
  bool has_stepped_ = false, traced_ = false;
};

}  // namespace detail
}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/optim/optimizer_state.ipp>
#endif
