#pragma once

#include <halfstep/autograd/table_rows.hpp>

#include <algorithm>
#include <bit>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE void RowGradient::clear() {
  for (const std::int32_t row : rows) place_of[row] = -1;
  rows.clear();
  uses = 0;
}

[[gnu::noinline]] HALFSTEP_CORE_INLINE std::vector<std::int32_t> RowGradient::admit(
    Runtime& runtime, const std::vector<std::int32_t>& ids, Index row_bytes, Index planned) {
  const Index held = std::ssize(rows) * row_bytes;
  // By the count of ids and not of different ones, so that memory follows from shapes alone.
  const auto wanted = std::max<std::size_t>(planned, std::bit_ceil(static_cast<std::size_t>(uses + std::ssize(ids))));
  if (const auto size = static_cast<Index>(std::min(wanted, place_of.size())); size > capacity || !values) {
    if (held == 0) {
      values = nullptr;
      capacity = 0;
    }
    const Buffer<std::byte> larger(runtime, size * row_bytes, Purpose::gradients);
    if (held > 0 && !runtime.shapes_only()) runtime.copy(larger.data(), values->data(), held);
    values = larger.allocation();
    capacity = size;
  }
  uses += std::ssize(ids);
  std::vector<std::int32_t> places;
  places.reserve(ids.size());
  for (const std::int32_t id : ids) {
    if (place_of[id] < 0) {
      place_of[id] = static_cast<std::int32_t>(rows.size());
      rows.push_back(id);
    }
    places.push_back(place_of[id]);
  }
  Buffer<std::byte>(values, std::ssize(rows) * row_bytes).zero(held);
  return places;
}

}  // namespace halfstep::detail
