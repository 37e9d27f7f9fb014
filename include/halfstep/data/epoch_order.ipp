#pragma once

#include <halfstep/data/epoch_order.hpp>

#include <algorithm>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE EpochOrder::EpochOrder(Index size, bool shuffle, std::uint64_t seed, Index epoch, Index batch,
                                            Index used, std::function<Index(Index row)> size_of)
    : size_(size),
      batch_(batch),
      used_(used),
      shuffle_(shuffle),
      key_(seeded(seed, "order").fork(static_cast<std::uint64_t>(epoch))),
      size_of_(std::move(size_of)) {
  if (shuffle && size <= longest_stored) stored_ = shuffled_order(size, seed, epoch);
}

HALFSTEP_CORE_INLINE std::vector<Index> EpochOrder::rows(Index number) const {
  const Index whole = used_ / batch_;
  if (!size_of_ || number >= whole) return between(number * batch_, least((number + 1) * batch_, used_));
  const Index first = number - number % grouped_batches, count = least(grouped_batches, whole - first);
  const std::vector<Index> group = between(first * batch_, (first + count) * batch_);
  std::vector<std::pair<Index, Index>> sized;
  sized.reserve(group.size());
  // By place among equals, and not by row, which would bring back the order of the files.
  for (Index place = 0; place < std::ssize(group); ++place) sized.emplace_back(size_of_(group[place]), place);
  std::sort(sized.begin(), sized.end());
  const Index start = shuffled_order(count, key_.value, first)[number - first] * batch_;
  std::vector<Index> result(batch_);
  for (Index i = 0; i < batch_; ++i) result[i] = group[sized[start + i].second];
  return result;
}

HALFSTEP_CORE_INLINE std::vector<Index> EpochOrder::between(Index first, Index last) const {
  std::vector<Index> rows;
  rows.reserve(last - first);
  for (Index i = first; i < last; ++i) rows.push_back((*this)[i]);
  return rows;
}

HALFSTEP_CORE_INLINE Index EpochOrder::permuted(Index position) const {
  const auto half = (std::bit_width(static_cast<std::uint64_t>(size_ - 1)) + 1) / 2;
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  auto value = static_cast<std::uint64_t>(position);
  do {
    for (std::uint64_t round = 0; round < 8; ++round)
      value = (value & mask) << half | ((value >> half ^ key_.fork(round).fork(value & mask).value) & mask);
  } while (value >= static_cast<std::uint64_t>(size_));
  return static_cast<Index>(value);
}

}  // namespace halfstep::detail
