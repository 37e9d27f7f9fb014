#pragma once

#include <halfstep/numeric/random.hpp>
#include <halfstep/tensor/error.hpp>

#include <concepts>
#include <functional>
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

namespace detail {

/// Null for a data set without `size_of`.
template <class Data>
std::function<Index(Index row)> sizes_of([[maybe_unused]] const Data& data) {
  static_assert(
      SizedDataset<Data> || !requires(Data & changing) { changing.size_of(Index{}); },
      "halfstep: a data set's size_of(row) must be const, and return an integer.");
  if constexpr (SizedDataset<Data>) {
    return [&data](Index row) { return static_cast<Index>(data.size_of(row)); };
  } else {
    return nullptr;
  }
}

std::vector<Index> largest_rows_by(Index size, const std::function<Index(Index row)>& size_of, Index count);

}  // namespace detail

/// The rows of the `count` largest examples, largest first. Without `size_of`, they are the first rows.
template <Dataset Data>
std::vector<Index> largest_rows(const Data& data, Index count) {
  return detail::largest_rows_by(static_cast<Index>(data.size()), detail::sizes_of(data), count);
}

/// A true shuffle of 0 to size - 1 that depends on nothing but its arguments.
std::vector<Index> shuffled_order(Index size, std::uint64_t seed, Index epoch);

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/data/dataset.ipp>
#endif
