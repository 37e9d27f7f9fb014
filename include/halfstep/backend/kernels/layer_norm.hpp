#pragma once

#include <halfstep/backend/kernels/lanes.hpp>

namespace halfstep::detail::kernel {

/// out = LayerNorm(dropout(x) + residual). The sum is never stored, since it may not fit T: the backward pass gets
/// the normalised values, which always do.
template <class T>
struct LayerNorm : Rows {
  using Acc = Wide<T>;
  const T* x;
  const T* residual;  ///< Optional.
  const T* weight;
  const T* bias;  ///< Optional.
  T* out;
  T* normalized;  ///< Optional, with `inverse_deviation`.
  Acc* inverse_deviation;
  Acc epsilon;
  DropoutMask mask;
  RowOwners owners;
  bool centres = true;  ///< Without this it is RMSNorm.

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index row) const {
    using V = typename L::V;
    const RandomKey key = mask.key_of(owners.example(row));
    const Index element = owners.place(row) * width, at = row * width;
    V sum(0), squares(0);
    typename L::Memo memo;  // Drawing the mask costs more than the rest, so it is done once where there is room.
    for (Index i = 0; i < width; i += L::width) {
      L::prefetch(out, at + i), L::prefetch(normalized ? normalized : out, at + i);
      sum = sum + memo.keep(i, input<L>(at + i, width - i, key, element + i));
    }
    const V mean(centres ? L::sum(sum) / static_cast<Acc>(width) : Acc(0));
    for (Index i = 0; i < width; i += L::width) {
      L::prefetch(x, at + width + i);
      const V centred = L::within(input_again<L>(memo, at, i, key, element) - mean, width - i, 0);
      squares = squares + centred * centred;
    }
    const Acc inverse = Acc(1) / sqrt(L::sum(squares) / static_cast<Acc>(width) + epsilon);
    for (Index i = 0; i < width; i += L::width) {
      L::prefetch(residual ? residual : x, at + width + i);
      const Index left = width - i;
      const V unit = (input_again<L>(memo, at, i, key, element) - mean) * V(inverse);
      const V shift = bias ? L::load(bias + i, left) : V(0);
      L::store(out + at + i, unit * L::load(weight + i, left) + shift, left);
      if (normalized) L::store(normalized + at + i, unit, left);
    }
    if (normalized && L::leader()) inverse_deviation[row] = inverse;
  }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE typename L::V input_again(const typename L::Memo& memo, Index at, Index i,
                                                                 RandomKey key, Index element) const {
    return memo.holds(i) ? memo.at(i) : input<L>(at + i, width - i, key, element + i);
  }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE HALFSTEP_INLINE typename L::V input(Index at, Index left, RandomKey key, Index element) const {
    const auto kept = mask.apply<L>(L::load(x + at, left), key, element);
    return residual ? kept + L::load(residual + at, left) : kept;
  }
};

/// The gradient of the sum that was normalised and, when there was dropout, of x.
template <class T>
struct LayerNormBackward : Rows {
  using Acc = Wide<T>;
  const T* gradient;
  const T* normalized;
  const Acc* inverse_deviation;
  const T* weight;
  T* sum_gradient;
  T* dropped_gradient;
  DropoutMask mask;
  RowOwners owners;
  bool centres = true;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index row) const {
    using V = typename L::V;
    const RandomKey key = mask.key_of(owners.example(row));
    const Index element = owners.place(row) * width, at = row * width;
    V sum(0), along(0);
    for (Index i = 0; i < width; i += L::width) {
      L::prefetch(sum_gradient, at + i), L::prefetch(dropped_gradient ? dropped_gradient : sum_gradient, at + i);
      const V g = L::load(gradient + at + i, width - i) * L::load(weight + i, width - i);
      sum = sum + g;
      along = along + g * L::load(normalized + at + i, width - i);
    }
    const V mean(centres ? L::sum(sum) / static_cast<Acc>(width) : Acc(0));
    const V projection(L::sum(along) / static_cast<Acc>(width));
    const V inverse(inverse_deviation[row]);
    for (Index i = 0; i < width; i += L::width) {
      const Index left = width - i;
      L::prefetch(gradient, at + width + i), L::prefetch(normalized, at + width + i);
      const V g = L::load(gradient + at + i, left) * L::load(weight + i, left);
      const V result = (g - mean - L::load(normalized + at + i, left) * projection) * inverse;
      L::store(sum_gradient + at + i, result, left);
      if (dropped_gradient) L::store(dropped_gradient + at + i, mask.apply<L>(result, key, element + i), left);
    }
  }
};

}  // namespace halfstep::detail::kernel
