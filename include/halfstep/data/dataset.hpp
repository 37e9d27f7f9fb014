#pragma once

#include <halfstep/numeric/random.hpp>

#include <concepts>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace halfstep {

/// Examples that can be fetched by number. `batch(rows)` returns whatever your loss function takes.
template <class T>
concept Dataset = requires(const T& data, std::span<const Index> rows) {
  { data.size() } -> std::convertible_to<Index>;
  data.batch(rows);
};

/// A true shuffle of 0 to size - 1 that depends on nothing but its arguments.
inline std::vector<Index> shuffled_order(Index size, std::uint64_t seed, Index epoch) {
  std::vector<Index> order(size);
  std::iota(order.begin(), order.end(), 0);
  const detail::RandomKey key = detail::seeded(seed, "shuffle").fork(static_cast<std::uint64_t>(epoch));
  for (std::uint64_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[key.fork(i).value % i]);
  return order;
}

}  // namespace halfstep
