#pragma once

#include <halfstep/ops/unary.hpp>

#include <optional>

namespace halfstep::detail {

template <class Q, class P, class D>
Activation<Q, D> in_policy(const Activation<P, D>& x) {
  return cast<Q>(x);
}

/// One of a model's layers, in its usual policy or in the wide one.
template <template <class, class> class Layer, class P, class D, class Q>
class EitherPolicy {
 public:
  template <class... Arguments>
  explicit EitherPolicy(bool wide, const Arguments&... arguments) {
    wide ? static_cast<void>(wide_.emplace(arguments...)) : static_cast<void>(usual_.emplace(arguments...));
  }

  template <class... Inputs>
  Activation<P, D> operator()(const Inputs&... inputs) const {
    if (usual_) return (*usual_)(inputs...);
    // Braces convert them in order, which an audit needs.
    return cast<P>(std::apply(*wide_, std::tuple{in_policy<Q>(inputs)...}));
  }

  void visit(auto&& f) { f("", usual_), f("", wide_); }

 private:
  std::optional<Layer<P, D>> usual_;
  std::optional<Layer<Q, D>> wide_;
};

/// For each layer, whether `wide_layers` lists it.
template <class P, class Q>
std::vector<bool> wide_among(const std::vector<Index>& wide_layers, Index layers) {
  require(wide_layers.empty() || !std::is_same_v<P, Q> || sizeof(typename P::compute) > 2,
          "wide_layers needs a second policy as the model's third template argument, such as Precision<float>");
  std::vector<bool> wide(layers);
  for (const Index layer : wide_layers) {
    require(layer >= 0 && layer < layers, "there is no layer ", layer, " to keep in ", precision_name<Q>(),
            "; they run from 0 to ", layers - 1);
    wide[layer] = true;
  }
  return wide;
}

}  // namespace halfstep::detail
