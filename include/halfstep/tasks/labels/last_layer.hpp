#pragma once

#include <halfstep/autograd/parameter_list.hpp>
#include <halfstep/autograd/parameter_values.hpp>
#include <halfstep/tasks/labels/target_scale.hpp>

namespace halfstep::detail::tasks {

/// The linear layer that gives a classifier's outputs.
class LastLayer {
 public:
  struct Values {
    std::vector<float> weight, bias;
  };

  LastLayer(const ParameterList& parameters, const std::string& name) {
    for (const NamedParameter& parameter : parameters) {
      if (parameter.path == name + ".weight") weight_ = parameter.state;
      if (parameter.path == name + ".bias") bias_ = parameter.state;
    }
    require(weight_ && bias_, "the model has no layer '", name, "'");
  }

  Values values() const { return {.weight = read_values<float>(*weight_), .bias = read_values<float>(*bias_)}; }

  void set_bias(const std::vector<float>& bias) const { assign_values(*bias_, bias); }

  void subtract(const Values& other) const {
    Values own = values();
    std::transform(own.weight.begin(), own.weight.end(), other.weight.begin(), own.weight.begin(), std::minus{});
    std::transform(own.bias.begin(), own.bias.end(), other.bias.begin(), own.bias.begin(), std::minus{});
    assign_values(*weight_, own.weight);
    assign_values(*bias_, own.bias);
  }

  /// Makes the layer do to its outputs what `scale` does.
  void rescale(const TargetScale& scale) const {
    if (scale.changes_nothing()) return;
    const Values own = values();
    assign_values(*weight_, scale.of_weights(own.weight));
    assign_values(*bias_, scale(own.bias));
  }

 private:
  std::shared_ptr<ParameterState> weight_;
  std::shared_ptr<ParameterState> bias_;
};

}  // namespace halfstep::detail::tasks
