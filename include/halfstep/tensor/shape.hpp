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
  Shape(std::initializer_list<Index> sizes) {
    for (const Index size : sizes) push_back(size);
  }

  int rank() const { return rank_; }
  Index elements() const { return elements(0, rank_); }
  Index operator[](int axis) const { return sizes_[detail::axis_of(*this, axis, "Shape")]; }
  const Index* begin() const { return sizes_.data(); }
  const Index* end() const { return sizes_.data() + rank_; }
  bool operator==(const Shape&) const = default;

  /// The product of the sizes of axes [first, last).
  [[gnu::noinline]] Index elements(int first, int last) const {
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

  [[gnu::noinline]] void push_back(Index size) {
    detail::require(rank_ < max_rank, "a shape has at most ", max_rank, " axes");
    detail::require(size >= 0, "a shape cannot have the negative size ", size);
    sizes_[rank_++] = size;
  }

  /// This shape with one axis resized.
  Shape with(int axis, Index size) const {
    axis = detail::axis_of(*this, axis, "Shape");
    Shape result;
    for (int i = 0; i < rank_; ++i) result.push_back(i == axis ? size : sizes_[i]);
    return result;
  }

  /// This shape with one axis removed.
  Shape without(int axis) const {
    axis = detail::axis_of(*this, axis, "Shape");
    Shape result;
    for (int i = 0; i < rank_; ++i) {
      if (i != axis) result.push_back(sizes_[i]);
    }
    return result;
  }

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
