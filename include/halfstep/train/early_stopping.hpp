#pragma once

#include <halfstep/autograd/parameter_list.hpp>
#include <halfstep/train/callbacks.hpp>
#include <halfstep/train/goal.hpp>

#include <functional>

namespace halfstep {

/// For `EarlyStopping`.
struct EarlyStoppingOptions {
  /// The run ends after this many evaluations in a row without a new best.
  Index patience = 3;
  /// By how much a value must beat the best.
  double min_change = 0;
};

/// A callback that ends a run when a metric stops improving. When `fit` returns, early or not, the model has its best
/// weights and statistics, of which the host holds a copy. After an exception, call `restore`.
class EarlyStopping : public detail::WeightKeeper {
 public:
  template <class Model>
  EarlyStopping(Model& model, Goal goal, const EarlyStoppingOptions& options = {})
      : EarlyStopping(detail::parameters_of<detail::Use::values>(model), std::move(goal), options) {}
  EarlyStopping(const detail::ParameterList& parameters, Goal goal, const EarlyStoppingOptions& options = {});

  void on_evaluation(const Progress& progress);

  /// The run's result then has the metrics of the weights that it leaves. A further run has all its patience.
  void on_end(Progress& progress);

  /// For a loop of your own. Returns whether the value is a new best, in which case the weights are kept.
  bool observe(double value);

  /// What its copy has yet to take, for the memory plan.
  Index host_bytes() const;

  bool finished() const { return record_.stale >= patience_; }
  std::optional<double> best() const { return record_.best; }
  /// From 1; 0 if the Trainer has not yet reported a best value.
  Index best_epoch() const { return best_epoch_; }

  /// Does nothing before the first best value. An optimizer's moments stay as they are.
  void restore() const;

  static constexpr std::string_view state_name = "early_stopping";

  /// A checkpoint has the best weights too, where they are not the present ones.
  void visit_state(const State& state);

 private:
  using Values = std::function<void(Index first, std::span<double> piece)>;

  struct Copy {
    std::string path;
    std::shared_ptr<detail::ParameterState> parameter;
    Index value_bytes;
    Values values{};
    std::uint64_t version = 0;

    void take() {
      values = nullptr;  // So that two copies are never held.
      values = copy_of(*parameter);
      version = parameter->version;
    }
  };

  static Values copy_of(const detail::ParameterState& state);

  /// A copy on the host of what `source` gives, in values of so many bytes.
  static Values hold(const Values& source, Index size, Index value_bytes);

  detail::Record record_;
  Index patience_;
  std::vector<Copy> copies_;
  Index best_epoch_ = 0;
  Metrics best_metrics_;
};

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/early_stopping.ipp>
#endif
