#pragma once

#include <halfstep/autograd/parameter_list.hpp>
#include <halfstep/autograd/parameter_values.hpp>
#include <halfstep/models/output_layer.hpp>
#include <halfstep/tasks/averaging.hpp>
#include <halfstep/tasks/labels/target_scale.hpp>

namespace halfstep::detail::tasks {

/// The linear layer that gives a classifier's outputs. If it has no bias, that reads as zeros and stays so.
class LastLayer {
 public:
  LastLayer(const ParameterList& parameters, const std::string& name) {
    for (const NamedParameter& parameter : parameters) {
      if (parameter.path == name + ".weight") weight_ = parameter.state;
      if (parameter.path == name + ".bias") bias_ = parameter.state;
    }
    require(weight_ != nullptr, "the model has no layer '", name, "'");
  }

  OutputLayer values() const {
    return {.weight = read_values<float>(*weight_),
            .bias = bias_ ? read_values<float>(*bias_) : std::vector<float>(weight_->shape[0])};
  }

  void set_bias(const std::vector<float>& bias) const {
    if (bias_) assign_values(*bias_, bias);
  }

  /// Gives each output's weights the length 1, and no bias, so that the best class is that of the smallest angle.
  void keep_only_directions() const {
    std::vector<float> weight = read_values<float>(*weight_);
    normalize_rows(weight, weight_->shape[0]);
    assign_values(*weight_, weight);
    set_bias(std::vector<float>(weight_->shape[0]));
  }

  void subtract(const OutputLayer& other) const {
    OutputLayer own = values();
    std::transform(own.weight.begin(), own.weight.end(), other.weight.begin(), own.weight.begin(), std::minus{});
    std::transform(own.bias.begin(), own.bias.end(), other.bias.begin(), own.bias.begin(), std::minus{});
    assign_values(*weight_, own.weight);
    set_bias(own.bias);
  }

  /// Gives the layer those values, followed by what `scale` does to their outputs.
  void assign_scaled(const OutputLayer& unscaled, const TargetScale& scale) const {
    assign_values(*weight_, scale.of_weights(unscaled.weight));
    set_bias(scale(unscaled.bias));
  }

  void rescale(const TargetScale& scale) const {
    if (!scale.changes_nothing()) assign_scaled(values(), scale);
  }

 private:
  std::shared_ptr<ParameterState> weight_;
  std::shared_ptr<ParameterState> bias_;
};

}  // namespace halfstep::detail::tasks
