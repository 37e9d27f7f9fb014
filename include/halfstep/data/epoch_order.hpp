#pragma once

#include <halfstep/data/dataset.hpp>
#include <halfstep/tensor/error.hpp>

#include <bit>
#include <functional>

namespace halfstep::detail {

/// The rows of one epoch, at any position and without visiting the earlier ones.
class EpochOrder {
 public:
  /// A longer order is computed and not stored.
  static constexpr Index longest_stored = Index{1} << 22;
  /// So many batches are grouped together: enough to find alike sizes, and few enough to stay mixed.
  static constexpr Index grouped_batches = 64;

  /// With `size_of`, each batch takes rows of alike size.
  EpochOrder(Index size, bool shuffle, std::uint64_t seed, Index epoch, Index batch, Index used,
             std::function<Index(Index row)> size_of = {});

  static Index bytes(Index size) { return size <= longest_stored ? size * Index{sizeof(Index)} : 0; }
  Index batches() const { return ceil_div(used_, batch_); }

  /// Before any grouping.
  Index operator[](Index position) const {
    return !shuffle_ ? position : stored_.empty() ? permuted(position) : stored_[position];
  }

  /// Those of one batch. Threads may call it at once.
  std::vector<Index> rows(Index number) const;

 private:
  std::vector<Index> between(Index first, Index last) const;

  /// A Feistel network permutes the next power of four, and is applied until it lands inside the size.
  Index permuted(Index position) const;

  Index size_, batch_, used_;
  bool shuffle_;
  RandomKey key_;
  std::function<Index(Index)> size_of_;
  std::vector<Index> stored_;
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/data/epoch_order.ipp>
#endif
