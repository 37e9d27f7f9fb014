#pragma once

#include <halfstep/backend/kernels/lanes.hpp>

namespace halfstep::detail::kernel {

/// Between BatchNorm's moments of `count` values, [2, size], and the sums of those values and of their squares, which
/// can be added over ranks. The sums are doubles, so that their difference keeps a float's digits.
template <class A>
struct RankMoments : Flat {
  using Acc = A;
  double count;
  A* moments;
  double* sums;
  bool to_sums;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    L::each(end(task) - task * chunk, [&](Index offset) {
      const Index i = task * chunk + offset;
      if (to_sums) {
        sums[i] = count * moments[i];
        sums[size + i] = count > 0 ? moments[size + i] + sums[i] * moments[i] : 0;
      } else {
        const double squares = sums[size + i] - sums[i] * sums[i] / count;
        moments[i] = static_cast<A>(sums[i] / count), moments[size + i] = static_cast<A>(squares < 0 ? 0 : squares);
      }
    });
  }
};

/// Calls run(kernel) with the one for `size` moments of float or double.
template <class Run>
void with_rank_moments(void* moments, Index size, Index element_bytes, double count, double* sums, bool to_sums,
                       const Run& run) {
  if (element_bytes == sizeof(double)) {
    run(RankMoments<double>{{size / 2}, count, static_cast<double*>(moments), sums, to_sums});
  } else {
    run(RankMoments<float>{{size / 2}, count, static_cast<float*>(moments), sums, to_sums});
  }
}

}  // namespace halfstep::detail::kernel
