#pragma once

#include <halfstep/ops/broadcast.hpp>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE Strides strides_of(const Shape& shape, const Shape& full) {
  Strides strides{};
  Index stride = 1;
  for (int axis = full.rank() - 1; axis >= 0; --axis) {
    const Index size = aligned_size(shape, full.rank(), axis);
    strides[axis] = size == 1 ? 0 : stride;
    stride *= size;
  }
  return strides;
}

HALFSTEP_CORE_INLINE Shape broadcast_shapes(const Shape& a, const Shape& b, const char* op) {
  Shape full;
  for (int axis = 0, rank = std::max(a.rank(), b.rank()); axis < rank; ++axis) {
    const Index x = aligned_size(a, rank, axis), y = aligned_size(b, rank, axis);
    require(x == y || x == 1 || y == 1, op, ": the shapes ", a, " and ", b, " do not broadcast");
    full.push_back(x == 1 ? y : x);
  }
  return full;
}

HALFSTEP_CORE_INLINE kernel::Walk make_walk(const Shape& shape, const Strides& a, const Strides& b) {
  kernel::Walk walk;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Index size = shape[axis];
    if (size == 1) continue;
    const int last = walk.rank - 1;
    const bool merges = last >= 0 && walk.strides[0][last] == a[axis] * size && walk.strides[1][last] == b[axis] * size;
    const int at = merges ? last : walk.rank++;
    walk.sizes[at] = merges ? walk.sizes[at] * size : size;
    walk.strides[0][at] = a[axis];
    walk.strides[1][at] = b[axis];
  }
  if (walk.rank == 0) walk.sizes[walk.rank++] = 1;
  return walk;
}

HALFSTEP_CORE_INLINE Layout common_layout(const Layout& a, const Layout& b, const char* op) {
  require(!a || !b || a == b || a->lengths == b->lengths, op, ": its inputs hold sequences of different lengths");
  return a ? a : b;
}

}  // namespace halfstep::detail
