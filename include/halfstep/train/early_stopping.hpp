#pragma once

#include <halfstep/autograd/parameter_list.hpp>
#include <halfstep/train/callbacks.hpp>
#include <halfstep/train/goal.hpp>

#include <functional>

namespace halfstep {

struct EarlyStoppingOptions {
  /// The run ends after this many evaluations in a row without a new best.
  Index patience = 3;
  /// By how much a value must beat the best.
  double min_change = 0;
};

/// A callback that ends a run when a metric stops improving. When `fit` returns, early or not, the model has its best
/// weights and statistics, of which the host holds a copy. After an exception, call `restore`.
class EarlyStopping {
 public:
  template <class Model>
  EarlyStopping(Model& model, Goal goal, const EarlyStoppingOptions& options = {})
      : EarlyStopping(detail::parameters_of<detail::Use::values>(model), std::move(goal), options) {}
  EarlyStopping(const detail::ParameterList& parameters, Goal goal, const EarlyStoppingOptions& options = {})
      : record_("EarlyStopping", std::move(goal), options.min_change), patience_(options.patience) {
    detail::require(patience_ > 0, "EarlyStopping: the patience must be positive, but is ", patience_);
    for (const auto& parameter : parameters)
      copies_.push_back({parameter.path, parameter.state, parameter.type().accumulator_bytes});
  }

  void on_evaluation(const Progress& progress) {
    if (observe(record_.value_in(progress))) best_epoch_ = progress.epoch, best_metrics_ = progress.metrics;
  }

  /// The run's result then has the metrics of the weights that it leaves. A further run has all its patience.
  void on_end(Progress& progress) {
    restore();
    record_.stale = 0;
    if (best_epoch_ > 0) progress.metrics = best_metrics_;
  }

  /// For a loop of your own. Returns whether the value is a new best, in which case the weights are kept.
  bool observe(double value) {
    if (!record_.improved_by(value)) return false;
    for (Copy& copy : copies_) {
      if (!copy.values || copy.version != copy.parameter->version) copy.take();  // Frozen weights are copied once.
    }
    return true;
  }

  /// What its copy has yet to take, for the memory plan.
  Index host_bytes() const {
    Index bytes = 0;
    for (const Copy& copy : copies_) {
      const detail::ParameterState& state = *copy.parameter;
      if (!copy.values && (state.master || !state.has_source())) bytes += state.size() * copy.value_bytes;
    }
    return bytes;
  }

  bool finished() const { return record_.stale >= patience_; }
  std::optional<double> best() const { return record_.best; }
  /// From 1; 0 if the Trainer has not yet reported a best value.
  Index best_epoch() const { return best_epoch_; }

  /// Does nothing before the first best value. An optimizer's moments stay as they are.
  void restore() const {
    for (const Copy& copy : copies_) {
      if (copy.values && copy.version != copy.parameter->version) detail::write_doubles(*copy.parameter, copy.values);
    }
  }

  static constexpr std::string_view state_name = "early_stopping";

  /// A checkpoint has the best weights too, where they are not the present ones.
  void visit_state(const State& state) {
    record_.visit_state(state);
    state("best_epoch", best_epoch_);
    detail::visit_metrics(state.part("metrics"), best_metrics_);
    for (Copy& copy : copies_) {
      const Shape& shape = copy.parameter->shape;
      const auto stored = detail::StateOf{state}.tensor(
          "best." + copy.path, {{shape.begin(), shape.end()},
                                copy.value_bytes,
                                copy.version != copy.parameter->version ? copy.values : nullptr});
      if (!state.restoring()) continue;
      copy.values = nullptr, copy.version = 0;
      if (stored.read) {
        detail::require_shape(stored, shape, copy.path);
        // Now, since that checkpoint may be gone before the weights are needed.
        copy.values = copy.value_bytes == sizeof(double) ? read<double>(stored, shape) : read<float>(stored, shape);
      } else if (record_.best) {
        copy.take();
      }
    }
  }

 private:
  using Values = std::function<void(Index first, std::span<double> piece)>;

  struct Copy {
    std::string path;
    std::shared_ptr<detail::ParameterState> parameter;
    Index value_bytes;
    Values values{};
    std::uint64_t version = 0;

    void take() { values = nullptr, values = copy_of(*parameter), version = parameter->version; }
  };

  static Values copy_of(const detail::ParameterState& state) {
    if (!state.master && state.has_source()) {
      return [source = state.source](Index first, std::span<double> piece) {
        std::vector<float> values(piece.size());
        source(first, values);
        std::copy(values.begin(), values.end(), piece.begin());
      };
    }
    return state.type->accumulator_bytes == 8 ? held(detail::read_values<double>(state))
                                              : held(detail::read_values<float>(state));
  }

  template <class T>
  static Values read(const detail::LazyTensor& stored, const Shape& shape) {
    std::vector<T> all(shape.elements());
    detail::for_each_piece_of<T>(
        stored, [&](Index first, std::span<const T> piece) { std::copy(piece.begin(), piece.end(), &all[first]); });
    return held(std::move(all));
  }

  template <class T>
  static Values held(std::vector<T> all) {
    return [values = std::make_shared<std::vector<T>>(std::move(all))](Index first, std::span<double> piece) {
      std::copy_n(values->begin() + first, piece.size(), piece.begin());
    };
  }

  detail::Record record_;
  Index patience_;
  std::vector<Copy> copies_;
  Index best_epoch_ = 0;
  Metrics best_metrics_;
};

}  // namespace halfstep
