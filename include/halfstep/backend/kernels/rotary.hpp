#pragma once

#include <halfstep/backend/kernels/attention.hpp>

namespace halfstep::detail::kernel {

/// Turns each pair of a head's features, one from each half, by an angle that grows with the token's position.
/// `out` may be `x`.
template <class T>
struct Rotate : Rows {
  using Acc = Wide<T>;
  Index head_size;
  const std::int32_t* sequence_of;
  Ragged tokens;
  Ragged keys;       ///< A sequence's tokens stand at the last of these positions.
  const Acc* table;  ///< [positions, head size]: the cosines, then the sines.
  Acc direction;     ///< -1 turns back, which is the backward pass.
  const T* x;
  T* out;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index row) const {
    using V = typename L::V;
    const Index sequence = sequence_of[row];
    const Index position = keys.offsets[sequence + 1] - keys.offsets[sequence] - (tokens.offsets[sequence + 1] - row);
    const Index pairs = head_size / 2;
    for (Index i = 0; i < pairs; i += L::width) {
      const Index left = pairs - i;
      const V cosine = L::load(table + position * head_size + i, left);
      const V sine = L::load(table + position * head_size + pairs + i, left) * V(direction);
      for (Index at = row * width + i; at < (row + 1) * width; at += head_size) {
        const V first = L::load(x + at, left);
        const V second = L::load(x + at + pairs, left);
        L::store(out + at, first * cosine - second * sine, left);
        L::store(out + at + pairs, second * cosine + first * sine, left);
      }
    }
  }
};

}  // namespace halfstep::detail::kernel
