#pragma once

#include <halfstep/data/dataset.hpp>
#include <halfstep/tensor/error.hpp>

namespace halfstep {

/// Gives the rows of an epoch to all classes alike: examples of rare classes repeat, and those of common ones take
/// turns over the epochs. Call it from a data set's `batch(rows, epoch)`.
class BalancedSampler {
 public:
  /// Any numbers serve as labels.
  BalancedSampler(std::span<const std::int32_t> labels, std::uint64_t seed)
      : examples_(shuffled_order(std::ssize(labels), seed, -1)) {
    std::stable_sort(examples_.begin(), examples_.end(), [&](Index a, Index b) { return labels[a] < labels[b]; });
    for (Index i = 0; i < size(); ++i) {
      if (i == 0 || labels[examples_[i]] != labels[examples_[i - 1]]) starts_.push_back(i);
    }
    starts_.push_back(size());
  }

  Index size() const { return std::ssize(examples_); }

  /// The example to use in place of a row.
  Index operator()(Index row, Index epoch) const {
    detail::require(row >= 0 && row < size() && epoch >= 0, "BalancedSampler: there is no row ", row, " of epoch ",
                    epoch, " among ", size());
    const Index draw = epoch * size() + row, classes = std::ssize(starts_) - 1, first = starts_[draw % classes];
    return examples_[first + draw / classes % (starts_[draw % classes + 1] - first)];
  }

 private:
  std::vector<Index> examples_, starts_;
};

}  // namespace halfstep
