#pragma once

#include <halfstep/ops/unary.hpp>

namespace halfstep {

/// A layer or block that works in fp32 inside a model of any policy: `InFp32<LayerNorm, D> norm{256};`. Its result goes
/// back to that policy, so a block that overflows must include what brings its values down again.
template <template <class, class> class Layer, class D = Cpu>
class InFp32 : public Layer<Precision<float>, D> {
  using Wide = Layer<Precision<float>, D>;

 public:
  using Wide::Wide;

  template <class P, class... More>
  Activation<P, D> operator()(const Activation<P, D>& x, const More&... more) const {
    return cast<P>(Wide::operator()(widened(x), widened(more)...));
  }

 private:
  template <class P>
  static Activation<Precision<float>, D> widened(const Activation<P, D>& x) {
    return cast<Precision<float>>(x);
  }
  static const auto& widened(const auto& other) { return other; }
};

}  // namespace halfstep
