#pragma once

#include <halfstep/tensor/stored_floats.hpp>

namespace halfstep::detail {

[[gnu::cold]] HALFSTEP_CORE_INLINE bool all_finite(const Allocation* array, Index size, Index element_bytes) {
  constexpr Index together = Index{1} << 16;
  for (Index first = 0; array != nullptr && first < size; first += together) {
    std::vector<double> piece(least(together, size - first));
    std::vector<std::byte> stored(std::ssize(piece) * element_bytes);
    array->read(stored.data(), first * element_bytes, std::ssize(stored));
    from_stored<double>(stored.data(), element_bytes, piece);
    for (const double value : piece) {
      if (!math::is_finite(value)) return false;
    }
  }
  return true;
}

}  // namespace halfstep::detail
