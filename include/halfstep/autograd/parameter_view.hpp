#pragma once

#include <halfstep/autograd/parameter.hpp>

#include <type_traits>

namespace halfstep {

/// Your arrays for one tensor of weights, all on the context's device.
template <class P>
struct ParameterArrays {
  typename P::master* weights = nullptr;
  /// Times the loss scale. Only a scaler's `unscale` writes to it.
  typename P::accumulator* gradient = nullptr;
  /// The copy that your kernels read, if its type is not that of `weights`. Every update refreshes it.
  typename P::compute* compute_weights = nullptr;
  /// In place of `gradient`. It is only read, into a wide copy.
  const typename P::compute* compute_gradient = nullptr;
};

/// Weights in your memory, whose gradient your own code computes. Optimizers take it as they take a Parameter, and
/// update it in place. The arrays must outlive it, its optimizers, and the work that those have queued.
template <class P, class D = Cpu>
class ParameterView {
  using T = typename P::compute;
  using M = typename P::master;

 public:
  /// Fills `compute_weights` from `weights`.
  ParameterView(const Context<D>& context, const Shape& shape, const ParameterArrays<P>& arrays) : parameter_(shape) {
    using detail::require;
    detail::Runtime& runtime = detail::runtime_of(context);
    require(!runtime.options.inference, "ParameterView: needs a context that trains, but got one for inference");
    require(!runtime.team, "ParameterView: needs a context without replicas; average your gradients yourself");
    require(!arrays.gradient || !arrays.compute_gradient,
            "ParameterView: needs one of gradient and compute_gradient, but got both");
    const auto borrow = [&, size = shape.elements()](const char* what, const auto* array) {
      detail::check_user_array<D>(runtime, what, array, size);
      return detail::borrow(runtime, array, size).allocation();
    };
    detail::ParameterState& state = *detail::Access::state(parameter_);
    state.type = &detail::parameter_type<P, D>;
    state.dense = true;
    state.master = state.compute = borrow("ParameterView: weights", arrays.weights);
    state.user_gradient_is_compute = arrays.compute_gradient != nullptr;
    state.user_gradient = arrays.compute_gradient ? borrow("ParameterView: compute_gradient", arrays.compute_gradient)
                                                  : borrow("ParameterView: gradient", arrays.gradient);
    if constexpr (std::is_same_v<T, M>) {
      require(!arrays.compute_weights || arrays.compute_weights == arrays.weights,
              "ParameterView: ", precision_name<P>(), " keeps one copy of the weights, but got compute_weights too");
    } else {
      state.compute = borrow("ParameterView: compute_weights", arrays.compute_weights);
      context.convert(arrays.weights, arrays.compute_weights, state.size());
    }
  }

  void visit(auto&& f) { f("", parameter_); }

 private:
  Parameter<P, D> parameter_;
};

namespace detail {

/// Throws unless the user's next backward pass may give this parameter a gradient.
inline void check_view(const Runtime& runtime, const std::string& path, const ParameterState& state,
                       const Window& window) {
  require(state.user_gradient != nullptr, "backward: a pass of your own needs ParameterViews, but '", path,
          "' is a Parameter");
  require(&state.runtime() == &runtime, "backward: '", path, "' belongs to another context");
  if (!state.has_gradient || state.window.get() == &window) return;
  require(state.window != nullptr, "backward: the gradient of '", path,
          "' has been unscaled or assigned; step, or clear the gradients, before the next backward pass");
  require(!state.window->open, "backward: '", path, "' still holds a gradient from another loss scaler");
}

/// Makes what the user's backward pass has left the gradient of this window.
template <class P, class D>
void adopt_gradient(Parameter<P, D>& view, const std::shared_ptr<Window>& window) {
  using T = typename P::compute;
  using A = typename P::accumulator;
  const std::shared_ptr<ParameterState>& state = Access::state(view);
  if (state->frozen) return;
  if (state->user_gradient_is_compute) {
    launch<D>(state->runtime(), kernel::Convert<T, A>{{state->size()},
                                                      static_cast<const T*>(state->user_gradient->data()),
                                                      state->template gradient_buffer<A>().data()});
  } else {
    state->gradient = state->user_gradient;
  }
  if (state->origin != window.get()) window->reached.push_back(state);
  state->has_gradient = true, state->window = window, state->origin = window.get();
}

}  // namespace detail
}  // namespace halfstep
