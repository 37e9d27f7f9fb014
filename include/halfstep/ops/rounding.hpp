#pragma once

#include <halfstep/numeric/precision.hpp>

#include <vector>

// A plain number that becomes an element must suit the compute type.
namespace halfstep::detail {

/// A compute type, for the host to try numbers in.
struct NumberGrid {
  const char* name;
  double (*nearest)(double);

  /// Throws if a finite number would become infinite.
  void require_within(double value, const char* op) const;

  /// The first number of the type from `bound` on, upwards for a direction of 1 and downwards for -1. A bound outside
  /// its range stays as it is.
  double inwards(double bound, double direction) const;

  /// From `start` up to but without `end`. Throws if they are whole numbers that would be rounded.
  std::vector<double> steps(double start, double end, double step) const;

  std::vector<double> evenly_spaced(double first, double last, Index count) const;
};

template <class T>
inline constexpr NumberGrid number_grid{.name = NumberTraits<T>::name,
                                        .nearest = [](double value) { return convert<double>(convert<T>(value)); }};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/ops/rounding.ipp>
#endif
