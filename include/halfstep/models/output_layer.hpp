#pragma once

#include <halfstep/nn/linear.hpp>

#include <vector>

namespace halfstep::detail {

/// A model's last layer on the host, in float. In 16 bits its results would have two or three digits, so that a
/// regression could not tell 2005 from 2011.
struct OutputLayer {
  std::vector<float> weight{};  ///< [outputs, inputs]
  std::vector<float> bias{};    ///< Zeros, if the layer has none.

  /// From rows of inputs to rows of outputs.
  std::vector<float> operator()(const std::vector<float>& features) const {
    const std::size_t inputs = weight.size() / bias.size();
    std::vector<float> outputs;
    for (std::size_t row = 0; row < features.size(); row += inputs) {
      for (std::size_t output = 0; output < bias.size(); ++output) {
        double sum = bias[output];
        for (std::size_t i = 0; i < inputs; ++i) sum += double{weight[output * inputs + i]} * features[row + i];
        outputs.push_back(static_cast<float>(sum));
      }
    }
    return outputs;
  }
};

/// From the master weights, with the layer's adapter if it has one.
template <class P, class D>
OutputLayer output_layer(const Linear<P, D>& linear) {
  OutputLayer layer{.weight = convert_all<float>(linear.weight.values()),
                    .bias = std::vector<float>(linear.weight.shape()[0])};
  if (linear.bias) layer.bias = convert_all<float>(linear.bias->values());
  if (const auto& adapter = Access::state(linear)) {
    const auto down = adapter->down.values();
    const auto up = adapter->up.values();
    const Index rank = adapter->down.shape()[0];
    const Index inputs = adapter->down.shape()[1];
    for (Index i = 0; i < std::ssize(layer.weight); ++i) {
      double change = 0;
      for (Index r = 0; r < rank; ++r) change += double{up[i / inputs * rank + r]} * down[r * inputs + i % inputs];
      layer.weight[i] += static_cast<float>(change * adapter->alpha / static_cast<double>(rank));
    }
  }
  return layer;
}

}  // namespace halfstep::detail
