#pragma once

#include <halfstep/backend/kernels/arcface.hpp>
#include <halfstep/ops/arcface_options.hpp>
#include <halfstep/ops/losses.hpp>

#include <cmath>

namespace halfstep {
namespace detail {

inline void check_arcface(const ArcFaceOptions& options) {
  require(options.scale > 0 && math::is_finite(options.scale) && options.margin >= 0 && options.margin <= 1.5,
          "ArcFace needs a positive scale and a margin from 0 to 1.5, but got ", options.scale, " and ",
          options.margin);
}

/// `row_weights` are as in weighted_cross_entropy.
template <class P, class D>
Loss<D> weighted_arcface_loss(const Activation<P, D>& cosines, std::vector<std::int32_t> classes,
                              const ArcFaceOptions& options, const std::vector<float>& row_weights) {
  using A = typename P::accumulator;
  Op<P, D> op("arcface_loss", cosines);
  check_arcface(options);
  const double weight = check_labels(op.name(), cosines.shape(), classes, {});
  const auto labels = Buffer<std::int32_t>::copy_of(op.runtime, classes);
  const auto weights = Buffer<A>::copy_of(op.runtime, convert_all<A>(row_weights));
  const kernel::ArcFace<typename P::compute> kernel{{std::ssize(classes), cosines.shape()[-1]},
                                                    cosines.tensor().data(),
                                                    labels.data(),
                                                    weights.data(),
                                                    static_cast<A>(options.scale),
                                                    static_cast<A>(options.margin),
                                                    static_cast<A>(std::cos(options.margin)),
                                                    static_cast<A>(std::sin(options.margin))};
  return make_loss(op, cosines, kernel, weight, std::pair(labels, weights));
}

}  // namespace detail

/// ArcFace (Deng and others, 2019), from the cosines [..., classes] between embeddings and the classes' weights. The
/// scaled logits are never rounded, and the gradient stays finite at a cosine of 1. Rows labelled -100 are ignored.
template <class P, class D, detail::Integers Range = std::initializer_list<Index>>
Loss<D> arcface_loss(const Activation<P, D>& cosines, const Range& labels, const ArcFaceOptions& options = {}) {
  return detail::weighted_arcface_loss(cosines, detail::to_int32(labels, "arcface_loss"), options, {});
}

}  // namespace halfstep
