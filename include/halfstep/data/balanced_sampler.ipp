#pragma once

#include <halfstep/data/balanced_sampler.hpp>

#include <algorithm>

namespace halfstep {

HALFSTEP_CORE_INLINE BalancedSampler::BalancedSampler(std::span<const std::int32_t> labels, std::uint64_t seed)
    : examples_(shuffled_order(std::ssize(labels), seed, -1)) {
  const std::vector<Index> shuffled = examples_;
  std::vector<std::pair<Index, Index>> by_label;
  by_label.reserve(shuffled.size());
  for (Index i = 0; i < size(); ++i) by_label.emplace_back(Index{labels[shuffled[i]]}, i);
  std::sort(by_label.begin(), by_label.end());
  for (Index i = 0; i < size(); ++i) examples_[i] = shuffled[by_label[i].second];
  for (Index i = 0; i < size(); ++i) {
    if (i == 0 || labels[examples_[i]] != labels[examples_[i - 1]]) starts_.push_back(i);
  }
  starts_.push_back(size());
}

HALFSTEP_CORE_INLINE Index BalancedSampler::operator()(Index row, Index epoch) const {
  detail::require(row >= 0 && row < size() && epoch >= 0, "BalancedSampler: there is no row ", row, " of epoch ", epoch,
                  " among ", size());
  const Index draw = epoch * size() + row, classes = std::ssize(starts_) - 1, first = starts_[draw % classes];
  return examples_[first + draw / classes % (starts_[draw % classes + 1] - first)];
}

}  // namespace halfstep
