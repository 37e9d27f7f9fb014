#pragma once

#include <halfstep/tensor/printing.hpp>

#include <string>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE void print_axis(std::ostream& out, const Shape& shape, int axis, const double* first) {
  constexpr Index most_whole = 1000, at_each_end = 3;
  if (axis == shape.rank()) {
    out << *first;
    return;
  }
  const int inner_axes = shape.rank() - axis - 1;
  const std::string between = inner_axes == 0 ? ", " : "," + std::string(inner_axes, '\n').append(axis + 1, ' ');
  const Index size = shape[axis];
  out << '[';
  for (Index i = 0; i < size; ++i) {
    if (i > 0) out << between;
    if (i == at_each_end && size > 2 * at_each_end && shape.elements() > most_whole) {
      out << "..." << between;
      i = size - at_each_end;
    }
    print_axis(out, shape, axis + 1, first + i * shape.elements(axis + 1, shape.rank()));
  }
  out << ']';
}

HALFSTEP_CORE_INLINE void print_values(std::ostream& out, const Shape& shape, std::span<const double> values) {
  if (values.empty()) {
    out << "[]";
  } else {
    print_axis(out, shape, 0, values.data());
  }
}

}  // namespace halfstep::detail
