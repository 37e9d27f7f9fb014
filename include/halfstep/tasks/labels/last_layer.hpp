#pragma once

#include <halfstep/autograd/parameter_list.hpp>
#include <halfstep/autograd/parameter_values.hpp>
#include <halfstep/models/output_layer.hpp>
#include <halfstep/tasks/labels/target_scale.hpp>

namespace halfstep::detail::tasks {

/// The linear layer that gives a classifier's outputs.
class LastLayer {
 public:
  LastLayer(const ParameterList& parameters, const std::string& name) {
    for (const NamedParameter& parameter : parameters) {
      if (parameter.path == name + ".weight") weight_ = parameter.state;
      if (parameter.path == name + ".bias") bias_ = parameter.state;
    }
    require(weight_ && bias_, "the model has no layer '", name, "'");
  }

  OutputLayer values() const { return {.weight = read_values<float>(*weight_), .bias = read_values<float>(*bias_)}; }

  void set_bias(const std::vector<float>& bias) const { assign_values(*bias_, bias); }

  void subtract(const OutputLayer& other) const {
    OutputLayer own = values();
    std::transform(own.weight.begin(), own.weight.end(), other.weight.begin(), own.weight.begin(), std::minus{});
    std::transform(own.bias.begin(), own.bias.end(), other.bias.begin(), own.bias.begin(), std::minus{});
    assign_values(*weight_, own.weight);
    assign_values(*bias_, own.bias);
  }

  /// Gives the layer those values, followed by what `scale` does to their outputs.
  void assign_scaled(const OutputLayer& unscaled, const TargetScale& scale) const {
    assign_values(*weight_, scale.of_weights(unscaled.weight));
    assign_values(*bias_, scale(unscaled.bias));
  }

  void rescale(const TargetScale& scale) const {
    if (!scale.changes_nothing()) assign_scaled(values(), scale);
  }

 private:
  std::shared_ptr<ParameterState> weight_;
  std::shared_ptr<ParameterState> bias_;
};

}  // namespace halfstep::detail::tasks
