#pragma once

#include <halfstep/ops/rotary.hpp>

#include <cmath>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE std::vector<double> rotary_frequencies(const char* name, const RotaryOptions& options,
                                                            Index head_size) {
  require(head_size % 2 == 0, name, ": rotary positions need an even head size, but it is ", head_size);
  const Index pairs = head_size / 2;
  std::vector<double> frequencies = options.frequencies;
  if (frequencies.empty()) {
    require(options.base > 0, name, ": the base of rotary positions must be positive, but is ", options.base);
    for (Index i = 0; i < pairs; ++i) {
      frequencies.push_back(std::pow(options.base, -static_cast<double>(i) / static_cast<double>(pairs)));
    }
  }
  require(std::ssize(frequencies) == pairs, name, ": heads of ", head_size, " need ", pairs,
          " rotary frequencies, but got ", frequencies.size());
  for (const double frequency : frequencies) {
    require(std::isfinite(frequency), name, ": a rotary frequency is ", frequency);
  }
  return frequencies;
}

HALFSTEP_CORE_INLINE std::vector<double> rotary_values(const std::vector<double>& frequencies, Index positions) {
  const Index pairs = std::ssize(frequencies);
  std::vector<double> values(positions * 2 * pairs);
  // Angles are added by their sines and cosines. That is far faster than taking those anew, and each value passes
  // through only one addition for each bit of its position.
  if (positions > 0) std::fill_n(values.begin(), pairs, 1.0);
  for (Index known = 1; known < positions; known *= 2) {
    for (Index i = 0; i < pairs; ++i) {
      const double cosine = std::cos(frequencies[i] * static_cast<double>(known));
      const double sine = std::sin(frequencies[i] * static_cast<double>(known));
      for (Index position = known; position < least(2 * known, positions); ++position) {
        const double* earlier = values.data() + (position - known) * 2 * pairs + i;
        double* own = values.data() + position * 2 * pairs + i;
        own[0] = earlier[0] * cosine - earlier[pairs] * sine;
        own[pairs] = earlier[pairs] * cosine + earlier[0] * sine;
      }
    }
  }
  return values;
}

}  // namespace halfstep::detail
