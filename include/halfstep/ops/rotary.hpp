#pragma once

#include <halfstep/autograd/op.hpp>
#include <halfstep/backend/kernels/rotary.hpp>

#include <vector>

namespace halfstep {

/// Rotary positions, which pair each feature of a head's first half with one of its second, as `transformers` does.
struct RotaryOptions {
  /// Pair i turns by base^(-2 i / head size) radians for each position.
  double base = 10000;
  /// Those angles themselves, one for each pair, in place of `base`.
  std::vector<double> frequencies{};

  bool operator==(const RotaryOptions&) const = default;
};

namespace detail {

/// An angle for each pair, or an error.
HALFSTEP_CORE_INLINE std::vector<double> rotary_frequencies(const char* name, const RotaryOptions& options,
                                                            Index head_size);

/// [positions, 2 * frequencies]: the cosines, then the sines.
HALFSTEP_CORE_INLINE std::vector<double> rotary_values(const std::vector<double>& frequencies, Index positions);

/// All layers of a pass share a table, which the sequences keep.
template <class A>
Buffer<A> rotary_table(Runtime& runtime, const SequenceLayout& keys, const std::vector<double>& frequencies) {
  std::shared_ptr<Allocation>& table = keys.rotary_tables[{sizeof(A), frequencies}];
  if (!table || !table->exists()) {
    table = Buffer<A>::copy_of(runtime, convert_all<A>(rotary_values(frequencies, keys.longest))).allocation();
  }
  return {table, keys.longest * 2 * std::ssize(frequencies)};
}

/// `x` is [tokens, heads * head size], and its sequences stand at the end of those of `keys`.
template <class P, class D>
Activation<P, D> rotate(const Activation<P, D>& x, const Layout& keys, const std::vector<double>& frequencies) {
  using T = typename P::compute;
  Op<P, D> op("rotary", x);
  const Layout& tokens = layout_of(x);
  const Buffer<Wide<T>> table = rotary_table<Wide<T>>(op.runtime, *keys, frequencies);
  const auto turn = [tokens, keys, table, width = x.shape()[1], size = 2 * std::ssize(frequencies)](
                        Wide<T> direction, const T* from, T* to) {
    return kernel::Rotate<T>{{tokens->rows(), width},
                             size,
                             tokens->sequence_of.data(),
                             tokens->ragged(),
                             keys->ragged(),
                             table.data(),
                             direction,
                             from,
                             to};
  };
  const Buffer<T> out = op.allocate(x.shape().elements());
  op.launch(turn(1, x.tensor().data(), out.data()));
  return op.result(out, x.shape(), tokens, [turn](auto& back) {
    const Buffer<T> gradient = back.reuse_gradient();
    back.launch(turn(-1, back.gradient.data(), gradient.data()));
    back.give(0, gradient);
  });
}

}  // namespace detail
}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/ops/rotary.ipp>
#endif
