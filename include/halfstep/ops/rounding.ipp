#pragma once

#include <halfstep/numeric/scalar_math.hpp>
#include <halfstep/ops/rounding.hpp>
#include <halfstep/tensor/error.hpp>

#include <algorithm>
#include <cmath>

namespace halfstep::detail {

inline constexpr Index longest_range = Index{1} << 28;

HALFSTEP_CORE_INLINE void NumberGrid::require_within(double value, const char* op) const {
  require(math::is_finite(nearest(value)) || !math::is_finite(value), op, ": ", value, " is outside the range of ",
          name, "; give a smaller number, or an infinity if that is meant");
}

HALFSTEP_CORE_INLINE double NumberGrid::inwards(double bound, double direction) const {
  double inside = nearest(bound);
  if (!math::is_finite(inside)) return bound;
  // Doubling the step reaches half the gap to the next number before it passes that number.
  for (double step = bound - inside; (inside - bound) * direction < 0; step *= 2) inside = nearest(bound + step);
  return inside;
}

HALFSTEP_CORE_INLINE std::vector<double> NumberGrid::steps(double start, double end, double step) const {
  const double count = std::ceil((end - start) / step);
  require(math::is_finite(step) && count >= 0 && count <= longest_range, "arange: steps of ", step,
          " do not lead from ", start, " to ", end, " within ", longest_range, " values");
  const bool whole = std::floor(start) == start && std::floor(step) == step;
  std::vector<double> values;
  for (Index i = 0; i < static_cast<Index>(count); ++i) {
    const double value = values.emplace_back(start + static_cast<double>(i) * step);
    require(!whole || nearest(value) == value, "arange: ", name, " cannot hold ", value,
            " exactly; make the range in a wider precision, and cast what you compute from it");
    require_within(value, "arange");
  }
  return values;
}

HALFSTEP_CORE_INLINE std::vector<double> NumberGrid::evenly_spaced(double first, double last, Index count) const {
  require(count >= 0 && count <= longest_range && math::is_finite(first) && math::is_finite(last),
          "linspace: needs finite ends and 0 to ", longest_range, " values, but got ", count, " from ", first, " to ",
          last);
  require_within(first, "linspace");
  require_within(last, "linspace");
  std::vector<double> values(count, first);
  for (Index i = 1; i < count; ++i)
    values[i] = std::lerp(first, last, static_cast<double>(i) / static_cast<double>(count - 1));
  return values;
}

}  // namespace halfstep::detail
