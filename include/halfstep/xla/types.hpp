#pragma once

#include <halfstep/numeric/precision.hpp>
#include <halfstep/tensor/error.hpp>

#include <cstdint>
#include <initializer_list>

// Element types and shapes as values, so that the code which writes programs is no template.
namespace halfstep::detail::xla {

enum class Type { boolean, u8, i32, u32, u64, f16, bf16, f32, f64 };

constexpr Index bytes_of(Type type) {
  constexpr Index sizes[] = {1, 1, 4, 4, 8, 2, 2, 4, 8};
  return sizes[static_cast<int>(type)];
}

constexpr const char* name_of(Type type) {
  constexpr const char* names[] = {"i1", "ui8", "i32", "ui32", "ui64", "f16", "bf16", "f32", "f64"};
  return names[static_cast<int>(type)];
}

/// The type in which arithmetic on a stored one is done.
constexpr Type widened(Type type) { return type == Type::f16 || type == Type::bf16 ? Type::f32 : type; }

template <class T>
constexpr Type type_of() {
  if (std::is_same_v<T, std::uint8_t>) return Type::u8;
  if (std::is_same_v<T, std::int32_t>) return Type::i32;
  if (std::is_same_v<T, std::uint32_t>) return Type::u32;
  if (std::is_same_v<T, std::uint64_t>) return Type::u64;
  if (std::is_same_v<T, half>) return Type::f16;
  if (std::is_same_v<T, bfloat16>) return Type::bf16;
  if (std::is_same_v<T, float>) return Type::f32;
  if (std::is_same_v<T, double>) return Type::f64;
  fail("xla: a number type of your own cannot be lowered; use fp32, bf16 or pure bf16");
}

/// A shape, or a list of axes. A step makes many thousands of them, so it takes no memory and checks nothing.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<Index> sizes) {
    for (const Index size : sizes) push_back(size);
  }
  static Dims filled(int rank, Index size) {
    Dims dims;
    while (dims.rank_ < rank) dims.push_back(size);
    return dims;
  }

  int rank() const { return rank_; }
  Index operator[](int axis) const { return sizes_[axis]; }
  Index& operator[](int axis) { return sizes_[axis]; }
  Index back() const { return sizes_[rank_ - 1]; }
  const Index* begin() const { return sizes_; }
  const Index* end() const { return sizes_ + rank_; }
  bool operator==(const Dims&) const = default;
  void push_back(Index size) { sizes_[rank_++] = size; }

  /// Of the axes from `first` on.
  Index elements(int first = 0) const {
    Index product = 1;
    for (int axis = first; axis < rank_; ++axis) product *= sizes_[axis];
    return product;
  }

  Dims with(int axis, Index size) const {
    Dims changed = *this;
    changed[axis] = size;
    return changed;
  }

  /// The axes [first, last) replaced by others.
  Dims splice(int first, int last, const Dims& others) const {
    Dims result;
    for (int axis = 0; axis < first; ++axis) result.push_back(sizes_[axis]);
    for (const Index size : others) result.push_back(size);
    for (int axis = last; axis < rank_; ++axis) result.push_back(sizes_[axis]);
    return result;
  }

 private:
  Index sizes_[8] = {};
  int rank_ = 0;
};

}  // namespace halfstep::detail::xla
