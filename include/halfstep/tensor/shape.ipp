#pragma once

#include <halfstep/tensor/shape.hpp>

namespace halfstep {

HALFSTEP_CORE_INLINE Shape::Shape(std::initializer_list<Index> sizes) {
  for (const Index size : sizes) push_back(size);
}

[[gnu::noinline]] HALFSTEP_CORE_INLINE Index Shape::elements(int first, int last) const {
  detail::require(first >= 0 && last <= rank_, "the shape ", *this, " has no axes from ", first, " to ", last);
  Index product = 1;
  for (int axis = first; axis < last; ++axis) {
    // The margin keeps sizes in bytes from overflowing too.
    if (__builtin_mul_overflow(product, sizes_[axis], &product) || product > Index{1} << 56) {
      detail::fail("the shape ", *this, " has too many elements");
    }
  }
  return product;
}

[[gnu::noinline]] HALFSTEP_CORE_INLINE void Shape::push_back(Index size) {
  detail::require(rank_ < max_rank, "a shape has at most ", max_rank, " axes");
  detail::require(size >= 0, "a shape cannot have the negative size ", size);
  sizes_[rank_++] = size;
}

HALFSTEP_CORE_INLINE Shape Shape::with(int axis, Index size) const {
  axis = detail::axis_of(*this, axis, "Shape");
  Shape result;
  for (int i = 0; i < rank_; ++i) result.push_back(i == axis ? size : sizes_[i]);
  return result;
}

HALFSTEP_CORE_INLINE Shape Shape::without(int axis) const {
  axis = detail::axis_of(*this, axis, "Shape");
  Shape result;
  for (int i = 0; i < rank_; ++i) {
    if (i != axis) result.push_back(sizes_[i]);
  }
  return result;
}

}  // namespace halfstep
