#pragma once

#include <halfstep/numeric/random.hpp>
#include <halfstep/tensor/error.hpp>

#include <algorithm>
#include <concepts>
#include <numeric>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace halfstep {

/// Examples that can be fetched by number. `batch(rows)` returns whatever your loss function takes. If there is
/// also a `batch(rows, epoch)`, such as for augmentation, the Trainer trains on that; epochs count from 0.
template <class T>
concept Dataset = requires(const T& data, std::span<const Index> rows) {
  { data.size() } -> std::convertible_to<Index>;
  data.batch(rows);
};

/// One whose examples differ in size says how large each is, such as in tokens, so that memory is planned for the
/// worst.
template <class T>
concept SizedDataset = Dataset<T> && requires(const T& data, Index row) {
  { data.size_of(row) } -> std::convertible_to<Index>;
};

/// The rows of the `count` largest examples, largest first. Without `size_of`, they are the first rows.
template <Dataset Data>
std::vector<Index> largest_rows(const Data& data, Index count) {
  static_assert(
      SizedDataset<Data> || !requires(Data & changing) { changing.size_of(Index{}); },
      "halfstep: a data set's size_of(row) must be const, and return an integer.");
  const auto size = static_cast<Index>(data.size());
  std::vector<Index> rows(std::clamp<Index>(count, 0, size));
  std::iota(rows.begin(), rows.end(), 0);
  if constexpr (SizedDataset<Data>) {
    std::set<std::pair<Index, Index>> largest;
    for (Index row = 0; row < size; ++row) {
      const std::pair entry(-static_cast<Index>(data.size_of(row)), row);
      if (largest.size() == rows.size() && (rows.empty() || *largest.rbegin() < entry)) continue;
      largest.insert(entry);
      if (largest.size() > rows.size()) largest.erase(std::prev(largest.end()));
    }
    std::transform(largest.begin(), largest.end(), rows.begin(), [](const auto& entry) { return entry.second; });
  }
  return rows;
}

/// A true shuffle of 0 to size - 1 that depends on nothing but its arguments.
inline std::vector<Index> shuffled_order(Index size, std::uint64_t seed, Index epoch) {
  detail::require(size >= 0, "shuffled_order: the size is ", size);
  std::vector<Index> order(size);
  std::iota(order.begin(), order.end(), 0);
  const detail::RandomKey key = detail::seeded(seed, "shuffle").fork(static_cast<std::uint64_t>(epoch));
  for (std::uint64_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[key.fork(i).value % i]);
  return order;
}

}  // namespace halfstep
