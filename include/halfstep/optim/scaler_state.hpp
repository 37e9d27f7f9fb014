#pragma once

#include <halfstep/optim/optimizer_state.hpp>

#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace halfstep::detail {

/// A CustomScaler's rule, without its types.
struct UserScaleRule {
  virtual ~UserScaleRule() = default;
  virtual void move_scale(const Accumulation& accumulation, kernel::ScalerState* scaler,
                          const kernel::ScaleRule& limits) = 0;
  virtual void visit_state(const State& state) = 0;
};

/// What a Scaler is. A step is any number of calls of `backward`, then `reduce`, then `update`.
class ScalerState {
 public:
  using Optimizers = std::span<OptimizerState* const>;

  ScalerState(double initial, const kernel::ScaleRule& rule, bool searches);

  /// One that stays at this scale.
  static ScalerState fixed(double scale);

  void use_rule(Runtime& runtime, std::unique_ptr<UserScaleRule> rule);

  /// `stepping` is the optimizer whose step follows at once, if that is known. Replicas then send each of its gradients
  /// as soon as it is final.
  void backward(const AnyLoss& loss, OptimizerState* stepping = nullptr);

  /// Ahead of a backward pass of the user's own. Returns the scale's address on the device.
  const double* begin_own_pass(Runtime& runtime, AddLossKernel add_loss, const ParameterList& views);

  const std::shared_ptr<Accumulation>& accumulation() const { return accumulation_; }

  /// Makes the optimizer's gradients final, which with replicas sums them over the ranks.
  void reduce(OptimizerState& optimizer);

  /// Unscales, checks and clips, and then the optimizers all update or all skip, and the scale moves once.
  std::vector<StepResult> update(Optimizers optimizers);

  StepResult update(OptimizerState& optimizer);

  void unscale(OptimizerState& optimizer);

  double scale() const;

  void discard();

  void find_scale(OptimizerState& optimizer, const std::function<void()>& backward_passes);

  void visit_state(const State& state);

 private:
  bool moves() const { return rule_.lowest < rule_.highest; }

  void begin_pass(Runtime& runtime, AddLossKernel add_loss);

  /// A parameter that has a gradient, and that no optimizer holds, would never train.
  void require_optimizers() const;

  /// A scaler or an optimizer that is made inside the training loop forgets all that it learns. One of the parameters
  /// counts such steps, since it alone lasts.
  void require_lasting(const OptimizerState& optimizer) const;

  void warn_of_terms(Runtime& runtime) const;

  void abandon_ranks() const;

  void require_same(const Runtime& runtime) const;

  void set(const kernel::ScalerState& state);

  void move_to_device(Runtime& runtime);

  void open(Runtime& runtime, AddLossKernel add_loss);

  /// The optimizer still holds the last step's accumulation when the next one opens, so their states on the device
  /// alternate between two buffers. More are made only if a gradient that nothing consumes holds on to one.
  Buffer<kernel::AccumulationState> unused_place(Runtime& runtime);

  kernel::ScalerState initial_;
  kernel::ScaleRule rule_;
  bool searches_;
  bool is_new_ = true;  // Until it has stepped, searched or been restored.
  std::unique_ptr<UserScaleRule> user_rule_;
  Buffer<kernel::ScalerState> device_;
  std::vector<Buffer<kernel::AccumulationState>> places_;
  std::shared_ptr<Accumulation> accumulation_;
  std::shared_ptr<Accumulation> recorded_;  // That of the latest backward pass.
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/optim/scaler_state.ipp>
#endif
