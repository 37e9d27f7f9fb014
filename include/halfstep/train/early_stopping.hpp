#pragma once

#include <halfstep/autograd/walk.hpp>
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
      : record_("EarlyStopping", std::move(goal), options.min_change), patience_(options.patience) {
    detail::require(patience_ > 0, "EarlyStopping: the patience must be positive, but is ", patience_);
    for_each_parameter(model, [&]<class P, class D>(const std::string& /*path*/, Parameter<P, D>& parameter) {
      copies_.push_back({detail::Access::state(parameter), &copy_of<P, D>, sizeof(typename P::accumulator)});
    });
  }

  void on_epoch(const Progress& progress) {
    if (observe(record_.value_in(progress))) best_ = progress;
  }

  /// The run's result then has the metrics of the weights that it leaves. A further run has all its patience.
  void on_end(Progress& progress) {
    restore();
    record_.stale = 0;
    if (best_.epoch > 0) progress.metrics = best_.metrics;
  }

  /// For a loop of your own. Returns whether the value is a new best, in which case the weights are kept.
  bool observe(double value) {
    if (!record_.improved_by(value)) return false;
    for (Copy& copy : copies_) {
      if (copy.restore && copy.version == copy.parameter->version) continue;  // Frozen weights are copied once.
      copy.restore = nullptr;
      copy.restore = copy.make(copy.parameter);
      copy.version = copy.parameter->version;
    }
    return true;
  }

  /// What its copy has yet to take, for the memory plan.
  Index host_bytes() const {
    Index bytes = 0;
    for (const Copy& copy : copies_) {
      const detail::ParameterState& state = *copy.parameter;
      if (!copy.restore && (state.master || !state.has_source())) bytes += state.size() * copy.value_bytes;
    }
    return bytes;
  }

  bool finished() const { return record_.stale >= patience_; }
  std::optional<double> best() const { return record_.best; }
  /// From 1; 0 if the Trainer has not yet reported a best value.
  Index best_epoch() const { return best_.epoch; }

  /// Does nothing before the first best value. An optimizer's moments stay as they are.
  void restore() const {
    for (const Copy& copy : copies_) {
      if (copy.restore && copy.version != copy.parameter->version) copy.restore();
    }
  }

 private:
  using State = std::shared_ptr<detail::ParameterState>;

  struct Copy {
    State parameter;
    std::function<void()> (*make)(const State&);
    Index value_bytes;
    std::function<void()> restore{};
    std::uint64_t version = 0;
  };

  template <class P, class D>
  static std::function<void()> copy_of(const State& state) {
    if constexpr (std::is_same_v<typename P::accumulator, float>) {
      if (!state->master && state->has_source()) {
        return [state, source = state->source] {
          detail::write_values<P, D>(*state, state->runtime(), source, detail::Repeatable::yes);
        };
      }
    }
    return [state, values = detail::read_values<typename P::accumulator, P>(*state)] {
      detail::assign_values<P, D>(*state, values);
    };
  }

  detail::Record record_;
  Index patience_;
  std::vector<Copy> copies_;
  Progress best_;
};

}  // namespace halfstep
