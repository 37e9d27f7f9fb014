#pragma once

#include <halfstep/backend/kernels/sliding.hpp>
#include <halfstep/cpu/backend.hpp>

namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

/// Transposes a block that fits the first cache. The inner loop runs along its longer side.
template <class From, class To>
void turn_block(const kernel::TurnWeights<From, To> turn, const From* from, To* to, Index rows, Index columns) {
  const auto move = [&](Index row, Index column) {
    To& target = to[column * turn.rows + row];
    const From value = from[row * turn.columns + column];
    if constexpr (std::is_same_v<To, Wide<From>>) {
      target = turn.accumulate ? convert<To>(value) + target : convert<To>(value);
    } else {
      target = value;
    }
  };
  if (2 * rows < columns) {
    for (Index row = 0; row < rows; ++row) {
      for (Index column = 0; column < columns; ++column) move(row, column);
    }
  } else {
    for (Index column = 0; column < columns; ++column) {
      for (Index row = 0; row < rows; ++row) move(row, column);
    }
  }
}

/// Only a GPU pads its matrices.
template <class From, class To>
void execute(Backend& backend, const kernel::TurnWeights<From, To>& turn) {
  constexpr Index side = 64;
  constexpr Index fewest_elements = 16384;
  const Index across = ceil_div(turn.columns, side);
  const Index in_matrix = ceil_div(turn.rows, side) * across;
  const Index blocks = turn.outer * in_matrix;
  if (blocks == 0) return;
  const Index grain = ceil_div(fewest_elements, least(side, turn.rows) * least(side, turn.columns));
  backend.parallel_for(ceil_div(blocks, grain), [&](Index task, int /*worker*/) {
    for (Index block = task * grain; block < least(blocks, (task + 1) * grain); ++block) {
      const Index start = block / in_matrix * turn.rows * turn.columns;
      const Index top = block % in_matrix / across * side;
      const Index left = block % across * side;
      turn_block(turn, turn.x + start + top * turn.columns + left, turn.out + start + left * turn.rows + top,
                 least(side, turn.rows - top), least(side, turn.columns - left));
    }
  });
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
