#pragma once

#include <halfstep/numeric/config.hpp>
#include <halfstep/tensor/error.hpp>

#include <array>
#include <initializer_list>
#include <ostream>

namespace halfstep {

class Shape;
namespace detail {
inline int axis_of(const Shape& shape, int axis, const char* op);
}

/// The sizes of a tensor's axes. Negative axes count from the end.
class Shape {
 public:
  static constexpr int max_rank = 6;

  Shape() = default;
  Shape(std::initializer_list<Index> sizes);

  int rank() const { return rank_; }
  Index elements() const { return elements(0, rank_); }
  Index operator[](int axis) const { return sizes_[detail::axis_of(*this, axis, "Shape")]; }
  const Index* begin() const { return sizes_.data(); }
  const Index* end() const { return sizes_.data() + rank_; }
  bool operator==(const Shape&) const = default;

  /// The product of the sizes of axes [first, last).
  Index elements(int first, int last) const;

  void push_back(Index size);

  /// This shape with one axis resized.
  Shape with(int axis, Index size) const;

  /// This shape with one axis removed.
  Shape without(int axis) const;

  friend std::ostream& operator<<(std::ostream& out, const Shape& shape) {
    out << '[';
    for (int axis = 0; axis < shape.rank_; ++axis) out << (axis == 0 ? "" : ", ") << shape.sizes_[axis];
    return out << ']';
  }

 private:
  std::array<Index, max_rank> sizes_{};
  int rank_ = 0;
};

/// The axis counted from the front; an error in the name of `op` if there is no such axis.
inline int detail::axis_of(const Shape& shape, int axis, const char* op) {
  require(axis >= -shape.rank() && axis < shape.rank(), op, ": the shape ", shape, " has no axis ", axis);
  return axis < 0 ? axis + shape.rank() : axis;
}

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/tensor/shape.ipp>
#endif
