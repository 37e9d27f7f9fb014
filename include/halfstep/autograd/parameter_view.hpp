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
///
/// The arrays need only their elements' alignment. A step takes what they hold, and does not zero them, so accumulating
/// and averaging are up to you. It updates only the views that have been given to `backward` since the last step. It
/// never sees your loss, so `StepResult::loss()` is 0, and a loss that is not finite counts as an overflow. Ops do not
/// take a view, and its context cannot have replicas.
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
    require(!runtime.all_reduce, "ParameterView: needs a context without replicas; average your gradients yourself");
    require(!arrays.gradient || !arrays.compute_gradient,
            "ParameterView: needs one of gradient and compute_gradient, but got both");
    const auto borrow = [&, size = shape.elements()](const char* what, const auto* array) {
      detail::check_user_array<D>(runtime, what, array, size);
      return detail::borrow(runtime, array, size).allocation();
    };
    detail::ParameterState& state = *detail::Access::state(parameter_);
    state.type = &detail::parameter_type<P, D>;
    state.sparse.dense = true;
    state.master = state.compute = borrow("ParameterView: weights", arrays.weights);
    state.view = detail::UserGradient{.values = arrays.compute_gradient
                                                    ? borrow("ParameterView: compute_gradient", arrays.compute_gradient)
                                                    : borrow("ParameterView: gradient", arrays.gradient),
                                      .has_compute_type = arrays.compute_gradient != nullptr};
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

/// Makes what the user's backward pass has left the gradient of this accumulation.
template <class P, class D>
void adopt_gradient(Parameter<P, D>& view, const std::shared_ptr<Accumulation>& accumulation) {
  using T = typename P::compute;
  using A = typename P::accumulator;
  const std::shared_ptr<ParameterState>& state = Access::state(view);
  if (state->frozen) return;
  if (state->view->has_compute_type) {
    launch<D>(state->runtime(), kernel::Convert<T, A>{{state->size()},
                                                      static_cast<const T*>(state->view->values->data()),
                                                      state->template gradient_buffer<A>().data()});
  } else {
    state->gradient.values = state->view->values;
  }
  note_gradient(state, accumulation);
}

}  // namespace detail
}  // namespace halfstep
