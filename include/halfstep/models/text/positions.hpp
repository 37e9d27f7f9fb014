#pragma once

#include <halfstep/ops/token_batch.hpp>

#include <vector>

namespace halfstep::detail {

/// RoBERTa's and MPNet's positions: tokens count from the one after `padding_id`, and padding has that one itself.
template <class D>
Indices<D> positions_after_padding(const TokenBatch<D>& batch, std::int32_t padding_id) {
  const Indices<D> ids = batch.ids();
  const Layout layout = layout_of(ids);
  std::vector<std::int32_t> positions;
  auto id = ids.values().begin();
  for (const std::int32_t length : layout->lengths) {
    std::int32_t last = padding_id;
    for (const auto end = id + length; id != end; ++id) positions.push_back(*id == padding_id ? padding_id : ++last);
  }
  return Access::make<Indices<D>>(std::make_shared<IndexList>(runtime_of(layout->sequence_of), std::move(positions)),
                                  layout);
}

}  // namespace halfstep::detail
