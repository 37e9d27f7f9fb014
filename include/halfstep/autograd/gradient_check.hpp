#pragma once

#include <halfstep/autograd/loss.hpp>
#include <halfstep/autograd/parameter_list.hpp>

#include <algorithm>
#include <cmath>
#include <string>

namespace halfstep {

/// For `check_gradients`.
struct GradientCheckOptions {
  /// Central differences err by about step² from truncation and 1e-16 / step from rounding.
  double step = 1e-5;
  double tolerance = 1e-6;
  /// The most elements to check in one parameter, evenly spread.
  Index elements = 64;
};

/// What `check_gradients` found.
struct GradientCheck {
  bool passed = true;
  /// The largest difference, relative to the largest gradient, and where it is.
  double error = 0;
  std::string parameter{};
  Index element = 0;
  double analytic = 0, numeric = 0;

  explicit operator bool() const { return passed; }
};

/// Compares the backward pass of `loss()` with central differences, for each trainable parameter of a model in
/// Precision<double>. Dropout draws the same masks every time. The model's gradients are cleared.
template <class D, class Model, class MakeLoss>
GradientCheck check_gradients(const Context<D>& context, Model& model, const MakeLoss& loss,
                              const GradientCheckOptions& options = {}) {
  detail::require(options.step > 0 && options.elements > 0, "check_gradients: step and elements must be positive");
  detail::Runtime& runtime = detail::runtime_of(context);
  const auto evaluate = [&, position = runtime.random] {
    runtime.random = position;
    return loss();
  };
  clear_gradients(model);
  const detail::kernel::ScalerState unscaled[] = {{1, 0, 0}};
  const auto scaler = detail::Buffer<detail::kernel::ScalerState>::copy_of(runtime, unscaled);
  const auto accumulation =
      detail::open_accumulation(scaler, {runtime, 1}, &detail::launch<D, detail::kernel::AddLoss>);
  detail::run_tape(detail::begin_backward(evaluate(), *accumulation), {runtime, accumulation});

  const ModeScope forward_only = context.no_grad();
  GradientCheck worst;
  double largest = 0;
  for_each_parameter(model, [&]<class P>(const std::string& path, Parameter<P, D>& parameter) {
    static_assert(std::is_same_v<typename P::compute, double>,
                  "halfstep: check_gradients needs a model in Precision<double>.");
    if (parameter.frozen() || detail::is_running<P>) return;
    const std::vector<double> analytic = parameter.gradient();
    std::vector<double> values = parameter.values();
    const Index size = std::ssize(values), count = std::min(size, options.elements);
    for (Index n = 0; n < count; ++n) {
      const Index i = count > 1 ? n * (size - 1) / (count - 1) : 0;
      const auto loss_at = [&, original = values[i]](double offset) {
        values[i] = original + offset;
        parameter.assign(values);
        values[i] = original;
        return evaluate().value();
      };
      const double numeric = (loss_at(options.step) - loss_at(-options.step)) / (2 * options.step);
      const double error = std::abs(numeric - analytic[i]);
      largest = std::max({largest, std::abs(numeric), std::abs(analytic[i])});
      if (error > worst.error || std::isnan(error)) worst = {false, error, path, i, analytic[i], numeric};
    }
    parameter.assign(values);
  });
  clear_gradients(model);
  if (largest > 0) worst.error /= largest;
  worst.passed = worst.error <= options.tolerance;
  return worst;
}

}  // namespace halfstep
