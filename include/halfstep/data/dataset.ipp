#pragma once

#include <halfstep/data/dataset.hpp>

#include <algorithm>
#include <numeric>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE std::vector<Index> largest_rows_by(Index size, const std::function<Index(Index row)>& size_of,
                                                        Index count) {
  std::vector<Index> rows(std::clamp<Index>(count, 0, size));
  std::iota(rows.begin(), rows.end(), 0);
  if (!size_of || rows.empty()) return rows;
  // Candidates gather until there are twice too many, so that memory does not grow with the data set.
  std::vector<std::pair<Index, Index>> largest;
  for (Index row = 0; row < size; ++row) {
    largest.emplace_back(-size_of(row), row);
    if (largest.size() < 2 * rows.size() && row + 1 < size) continue;
    std::sort(largest.begin(), largest.end());
    largest.erase(largest.begin() + std::ssize(rows), largest.end());
  }
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = largest[i].second;
  return rows;
}

}  // namespace halfstep::detail

namespace halfstep {

HALFSTEP_CORE_INLINE std::vector<Index> shuffled_order(Index size, std::uint64_t seed, Index epoch) {
  detail::require(size >= 0, "shuffled_order: the size is ", size);
  std::vector<Index> order(size);
  std::iota(order.begin(), order.end(), 0);
  const detail::RandomKey key = detail::seeded(seed, "shuffle").fork(static_cast<std::uint64_t>(epoch));
  for (std::uint64_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[key.fork(i).value % i]);
  return order;
}

}  // namespace halfstep
