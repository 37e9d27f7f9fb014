#pragma once

#include <halfstep/xla/types.hpp>

// A program's sizes are fixed, so it has room for more sequences and tokens than a batch has. The rooms follow from
// the batch alone, so a resumed run gets the same bits.
namespace halfstep::detail::xla {

/// 1, 2, 3, 4, 6, 8, 12, 16 and so on.
inline Index room_for(Index count) {
  Index power = 1;
  while (power < count) power *= 2;
  return power >= 4 && power / 4 * 3 >= count ? power / 4 * 3 : power;
}

/// For a sequence's tokens: 64, or a multiple of the 128 columns of a TPU's tile. Pooled tokens stay single.
inline Index room_for_length(Index longest) {
  if (longest <= 1) return 1;
  return longest <= 64 ? 64 : 128 * room_for(ceil_div(longest, 128));
}

/// For all tokens: 3/8, 5/8 or all of the padded rectangle, which keeps the combinations few.
inline Index room_for_tokens(Index sequences, Index tokens, Index longest) {
  const Index all = room_for(sequences) * room_for_length(longest);
  if (longest <= 1) return all;
  return all / 8 * (8 * tokens <= 3 * all ? 3 : 8 * tokens <= 5 * all ? 5 : 8);
}

/// The shape of a tensor in a program. Its first axis may have filler after the real rows, which is always zero.
struct Frame {
  Frame(const Dims& exact) : shape(exact), rows(exact[0]) {}
  Frame(std::initializer_list<Index> exact) : Frame(Dims(exact)) {}
  static Frame with_room(const Dims& exact, Index room) {
    Frame frame(exact);
    frame.shape[0] = room;
    frame.varies = true;
    return frame;
  }

  Index room() const { return shape[0]; }
  /// Of the real elements.
  Index size() const { return rows * shape.elements(1); }
  /// As many rows, each of another shape.
  Frame of(const Dims& row) const {
    Frame other = *this;
    other.shape = shape.splice(1, shape.rank(), row);
    return other;
  }

  Dims shape;
  Index rows;
  bool varies = false;  ///< Whether the number of real rows is an input of the program.
};

}  // namespace halfstep::detail::xla
