#pragma once

#include <halfstep/data/dataset.hpp>
#include <halfstep/tensor/error.hpp>

namespace halfstep {

/// Gives the rows of an epoch to all classes alike: examples of rare classes repeat, and those of common ones take
/// turns over the epochs. Call it from a data set's `batch(rows, epoch)`.
class BalancedSampler {
 public:
  /// Any numbers serve as labels.
  BalancedSampler(std::span<const std::int32_t> labels, std::uint64_t seed);

  Index size() const { return std::ssize(examples_); }

  /// The example to use in place of a row.
  Index operator()(Index row, Index epoch) const;

 private:
  std::vector<Index> examples_, starts_;
};

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/data/balanced_sampler.ipp>
#endif
