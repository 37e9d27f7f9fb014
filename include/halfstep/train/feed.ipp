#pragma once

#include <halfstep/train/feed.hpp>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE RowsLoss Feed::of_rows(std::optional<Index> epoch) const {
  return [this, epoch](std::span<const Index> rows) { return loss(fetch(rows, epoch)); };
}

HALFSTEP_CORE_INLINE Index Feed::rows_in_pass(Index micro_batch) const {
  if (!split_itself) return micro_batch;
  split_itself(micro_batch);
  return size;
}

HALFSTEP_CORE_INLINE double Feed::typical_share(const std::vector<Index>& rows) const {
  if (!size_of) return 1;
  double all = 0, worst = 0;
  for (Index row = 0; row < size; ++row) all += static_cast<double>(size_of(row)) / static_cast<double>(size);
  for (const Index row : rows) worst += static_cast<double>(size_of(row)) / static_cast<double>(rows.size());
  return all > 0 ? all / worst : 1;
}

}  // namespace halfstep::detail
