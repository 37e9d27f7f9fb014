#pragma once

#include <halfstep/backend/kernels/column_sums.hpp>
#include <halfstep/backend/runtime.hpp>

#include <algorithm>
#include <utility>
#include <vector>

// The host's part in backend/kernels/column_sums.hpp.
namespace halfstep::detail {

/// Whether a policy and device sum columns on the way.
template <class P, class D>
inline constexpr bool sums_on_the_way = is_gpu<D>&& std::is_same_v<typename P::accumulator, float>;

/// `width` columns from `first` on, in `parts` rows that are yet to be added up.
struct PartialSums {
  Buffer<float> values{};
  Index parts = 0, first = 0, width = 0;

  PartialSums piece(Index index, Index count) const {
    return {values, parts, first + index * width / count, width / count};
  }
};

/// The partial sums of a backward pass, which wait so that one launch finishes many.
class UnfinishedSums {
 public:
  template <class D>
  void add(Runtime& runtime, const PartialSums& sums, const void* parameter, float* out, bool accumulate) {
    launch_ = &launch<D, kernel::FinishSums>;
    all_.jobs[all_.count++] = {
        sums.values.data() + sums.first, sums.parts, sums.values.size() / sums.parts, sums.width, out, accumulate};
    held_.push_back(sums.values);
    parameters_.push_back(parameter);
    if (all_.count == kernel::FinishSums::capacity) finish(runtime);
  }

  /// Call it before anything writes a parameter's gradient.
  void make_way(Runtime& runtime, const void* parameter);

  void finish(Runtime& runtime);

 private:
  kernel::FinishSums all_;
  std::vector<Buffer<float>> held_;
  std::vector<const void*> parameters_;
  void (*launch_)(Runtime&, const kernel::FinishSums&) = nullptr;
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/autograd/partial_sums.ipp>
#endif
