#pragma once

#include <halfstep/backend/kernels/reduce.hpp>
#include <halfstep/backend/runtime.hpp>

namespace halfstep::detail {

/// Sums along an axis as a tree of fixed blocks: parallel, accurate for long sums, and the same for any thread count.
template <class D, class In, class Out>
void sum_along(Runtime& runtime, const kernel::Around& view, const In* x, const std::type_identity_t<In>* weights,
               Out* out, bool accumulate = false, double scale = 1) {
  using A = Wide<In>;
  // A compiler makes its own tree.
  const Index block = compiles_programs<D> ? most(1, view.length) : view.inner == 1 ? 1024 : 32;
  if constexpr (std::is_same_v<In, A> || std::is_same_v<Out, A>) {
    if (view.length <= block) {
      return launch<D>(runtime, kernel::Sum<In, Out>{view, block, x, weights, out, static_cast<A>(scale), accumulate});
    }
  }
  kernel::Sum<In, A> stage{view, block, x, weights, nullptr};
  const Buffer<A> partial(runtime, view.outer * stage.blocks() * view.inner, Purpose::workspace);
  stage.out = partial.data();
  launch<D>(runtime, stage);
  sum_along<D, A>(runtime, {view.outer, stage.blocks(), view.inner}, partial.data(), nullptr, out, accumulate, scale);
}

template <class D, class A>
void multiply(Runtime& runtime, A* values, Index count, double factor) {
  sum_along<D, A>(runtime, {1, 1, count}, values, nullptr, values, false, factor);
}

}  // namespace halfstep::detail
