#pragma once

#include <halfstep/autograd/recompute.hpp>
#include <halfstep/models/either_policy.hpp>

#include <vector>

namespace halfstep {

/// A model's layers, one after another. Each is recomputed when memory is short, and those in `wide_layers` work in the
/// policy Wide.
template <template <class, class> class Layer, class P, class D = Cpu, class Wide = P>
class LayerStack {
 public:
  /// Layer i is made from (arguments..., i).
  template <class... Arguments>
  LayerStack(Index count, const std::vector<Index>& wide_layers, const Arguments&... arguments) {
    detail::require(count > 0, "LayerStack: needs at least one layer, but has ", count);
    for (const bool wide : detail::wide_among<P, Wide>(wide_layers, count))
      layers_.emplace_back(wide, arguments..., static_cast<Index>(layers_.size()));
  }

  /// Each layer takes the last one's result, and any further activations.
  template <class... More>
  Activation<P, D> operator()(Activation<P, D> x, const More&... more) const {
    for (const auto& layer : layers_) {
      const auto block = [&layer](const Activation<P, D>& input, const More&... rest) { return layer(input, rest...); };
      x = recompute_if_needed(block, x, more...);
    }
    return x;
  }

  void visit(auto&& f) { f("", layers_); }

 private:
  std::vector<detail::EitherPolicy<Layer, P, D, Wide>> layers_;
};

}  // namespace halfstep
