#pragma once

#include <halfstep/autograd/row_kernels.hpp>
#include <halfstep/autograd/step_kernels.hpp>
#include <halfstep/autograd/walk.hpp>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

// A model is walked once into a list. Whatever loads, saves, freezes or trains it works on that, and is no template.
namespace halfstep {
namespace detail {

/// A parameter without its types. parameter_values.hpp reads and writes `*state`.
struct NamedParameter {
  std::string path;
  std::vector<std::string> tied_paths{};  ///< The later names under which `visit` gives it.
  std::shared_ptr<ParameterState> state{};
  /// Null unless the list was made for a `Use` that needs them, and the last two for a running statistic.
  const StepKernels* step_kernels = nullptr;
  ApplyTrustRatios apply_trust_ratios = nullptr;
  const RowKernels* row_kernels = nullptr;

  const Shape& shape() const { return state->shape; }
  const ParameterType& type() const { return *state->type; }
  bool initialized() const { return state->compute != nullptr; }
  bool frozen() const { return state->frozen; }
  bool statistic() const { return state->statistic; }
};

/// In the order of `visit`, with each parameter once. It shares the model's parameters, and keeps them alive.
using ParameterList = std::vector<NamedParameter>;

/// What a list is for, so that a program compiles only the kernels that it may run.
enum class Use {
  values,       ///< Reading, writing and freezing, which any list allows.
  updates,      ///< AdamW, SGD and rules of the user's.
  lamb,         ///< Those and LAMB.
  checkpoints,  ///< Restoring a table that is updated by rows.
  anything
};

NamedParameter& add_parameter(ParameterList& list, const std::string& path,
                              const std::shared_ptr<ParameterState>& state, const ParameterType& type);

/// Takes a model's parameters as `visit` gives them, and gives a tied one a single entry.
ParameterList merge_tied(ParameterList all);

/// `Device` is the one that all parameters must be on, or void.
template <Use use, class Device>
struct ParameterCollector {
  ParameterList& all;

  template <class P, class D>
  void operator()(const std::string& path, Parameter<P, D>& parameter) const {
    if constexpr (std::is_void_v<Device> || std::is_same_v<D, Device>) {
      NamedParameter& entry = add_parameter(all, path, Access::state(parameter), parameter_type<P, D>);
      if constexpr (use != Use::values && use != Use::checkpoints) entry.step_kernels = &step_kernels<P, D>;
      if constexpr (!is_running<P> && (use == Use::lamb || use == Use::anything))
        entry.apply_trust_ratios = &apply_trust_ratios<P, D>;
      if constexpr (!is_running<P> && (use == Use::checkpoints || use == Use::anything))
        entry.row_kernels = &row_kernels<P, D>;
    } else {
      static_assert(std::is_same_v<D, Device>,
                    "halfstep: a layer of this model is on another device than the context.");
    }
  }
};

/// The list of a model, as it is now: walk it again after add_lora. A list is returned as it is.
template <Use use = Use::anything, class Device = void, class Model>
ParameterList parameters_of(Model& model) {
  if constexpr (std::is_same_v<std::remove_const_t<Model>, ParameterList>) {
    return model;
  } else {
    ParameterList all;
    const ParameterCollector<use, Device> collector{all};
    walk("", model, collector);
    return merge_tied(std::move(all));
  }
}

/// Names each parameter by its path, and gives first values to those that have none.
void initialize(Runtime& runtime, const ParameterList& parameters);

std::vector<std::string> paths_of(const ParameterList& parameters);

/// The policies of all but running statistics, each once and in the list's order.
std::vector<std::string> precisions_of(const ParameterList& parameters);

/// In elements, without running statistics.
struct ParameterCount {
  Index all = 0, frozen = 0;
};
ParameterCount count_parameters(const ParameterList& parameters);

/// Gives each of `to` the values and the frozen state of the parameter with its path in `from`, whatever their
/// policies.
void copy_parameters(const ParameterList& from, const ParameterList& to, Runtime& runtime, const char* op);

void freeze_parameters(const ParameterList& parameters, const std::vector<std::string>& patterns);

template <class D>
struct Initialization {
  template <class Model>
  static void run(Runtime& runtime, Model& model) {
    initialize(runtime, parameters_of<Use::values, D>(model));
  }
};

}  // namespace detail

/// Freezes the parameters that any pattern selects, such as "bert.embeddings" or "*.bias".
/// A pattern that matches nothing is an error, and then nothing is frozen.
template <class Model>
void freeze(Model& model, const std::vector<std::string>& patterns = {"*"}) {
  detail::freeze_parameters(detail::parameters_of<detail::Use::values>(model), patterns);
}

/// Drops the gradients gathered since the last step.
template <class Model>
void clear_gradients(Model& model) {
  for (const auto& parameter : detail::parameters_of<detail::Use::values>(model)) parameter.state->clear_gradient();
}

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/autograd/parameter_list.ipp>
#endif
