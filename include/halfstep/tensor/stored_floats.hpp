#pragma once

#include <halfstep/numeric/precision.hpp>
#include <halfstep/numeric/scalar_math.hpp>
#include <halfstep/tensor/memory.hpp>

#include <cstddef>
#include <span>
#include <vector>

// Master weights, gradients and moments are bfloat16, float or double, so plain code tells them apart by their size.
namespace halfstep::detail {

/// Calls f(T{}) for the type of that many bytes.
template <class F>
void with_float_of(Index bytes, const F& f) {
  if (bytes == sizeof(double)) {
    f(double{});
  } else if (bytes == sizeof(float)) {
    f(float{});
  } else {
    f(bfloat16{});
  }
}

template <class To>
void from_stored(const std::byte* from, Index element_bytes, std::span<To> to) {
  with_float_of(element_bytes, [&]<class T>(T value) {
    for (std::size_t i = 0; i < to.size(); ++i) {
      std::memcpy(static_cast<void*>(&value), from + i * sizeof(T), sizeof(T));
      to[i] = convert<To>(value);
    }
  });
}

template <class From>
void to_stored(std::span<const From> from, Index element_bytes, std::byte* to) {
  with_float_of(element_bytes, [&]<class T>(T value) {
    for (std::size_t i = 0; i < from.size(); ++i) {
      value = convert<T>(from[i]);
      std::memcpy(to + i * sizeof(T), &value, sizeof(T));
    }
  });
}

/// True without an array.
bool all_finite(const Allocation* array, Index size, Index element_bytes);

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/tensor/stored_floats.ipp>
#endif
