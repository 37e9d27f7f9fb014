#pragma once

#include <halfstep/tensor/shape.hpp>

#include <ostream>
#include <span>

namespace halfstep::detail {

/// In nested brackets, a row to a line. Of more than 1,000 values it shows only the ends of each axis, as NumPy does.
void print_values(std::ostream& out, const Shape& shape, std::span<const double> values);

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/tensor/printing.ipp>
#endif
