#pragma once

#include <halfstep/data/dataset.hpp>

#include <algorithm>
#include <numeric>
#include <set>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE std::vector<Index> largest_rows_by(Index size, const std::function<Index(Index row)>& size_of,
                                                        Index count) {
  std::vector<Index> rows(std::clamp<Index>(count, 0, size));
  std::iota(rows.begin(), rows.end(), 0);
  if (!size_of || rows.empty()) return rows;
  std::set<std::pair<Index, Index>> largest;
  for (Index row = 0; row < size; ++row) {
    const std::pair entry(-size_of(row), row);
    if (largest.size() == rows.size() && *largest.rbegin() < entry) continue;
    largest.insert(entry);
    if (largest.size() > rows.size()) largest.erase(std::prev(largest.end()));
  }
  rows.clear();
  for (const auto& entry : largest) rows.push_back(entry.second);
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
