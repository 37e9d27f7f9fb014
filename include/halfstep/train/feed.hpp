#pragma once

#include <halfstep/autograd/loss.hpp>
#include <halfstep/data/dataset.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>

namespace halfstep::detail {

/// The forward pass over some rows of a data set.
using RowsLoss = std::function<AnyLoss(std::span<const Index> rows)>;

/// A data set and its loss without their types, so that the loop is compiled once.
struct Feed {
  using Batch = std::shared_ptr<void>;

  Index size = 0;
  std::function<Index(Index row)> size_of{};  ///< If the examples differ.
  /// Without an epoch, for planning.
  std::function<Batch(std::span<const Index> rows, std::optional<Index> epoch)> fetch{};
  /// It may move from the batch.
  std::function<AnyLoss(const Batch&)> loss{};
  /// For a loss that needs whole batches, and puts them through the model in micro-batches by itself.
  std::function<void(Index micro_batch)> split_itself{};

  /// How many rows one call of the loss may take. A loss that splits them itself is told `micro_batch`.
  Index rows_in_pass(Index micro_batch) const;

  RowsLoss of_rows(std::optional<Index> epoch = {}) const;

  /// The size of the mean example over that of these.
  double typical_share(const std::vector<Index>& rows) const;
};

/// Both arguments must outlive the result. A loss on another device than D does not compile.
template <class D = void, class Data, class MakeLoss>
Feed feed_of(const Data& data, const MakeLoss& make_loss) {
  using Rows = std::span<const Index>;
  using Own = std::remove_cvref_t<decltype(data.batch(Rows{}))>;
  constexpr bool takes_epoch = requires { data.batch(Rows{}, Index{}); };
  static_assert(
      takes_epoch || !requires(Data & changing) { changing.batch(Rows{}, Index{}); },
      "halfstep: a data set's batch(rows, epoch) must be const.");
  Feed feed{.size = static_cast<Index>(data.size()), .size_of = sizes_of(data)};
  feed.fetch = [&data](Rows rows, [[maybe_unused]] std::optional<Index> epoch) {
    if constexpr (takes_epoch) {
      if (epoch) return std::shared_ptr<Own>(new Own(data.batch(rows, *epoch)));
    }
    return std::shared_ptr<Own>(new Own(data.batch(rows)));
  };
  if constexpr (!std::is_invocable_v<const MakeLoss&, Own>) {
    static_assert(std::is_invocable_v<const MakeLoss&, Own>,
                  "halfstep: the loss function must take what the data set's batch(rows) returns, by value or as a "
                  "const reference, and must not be mutable.");
  } else {
    using Wanted = std::conditional_t<std::is_void_v<D>, AnyLoss, Loss<D>>;
    constexpr bool gives_loss = std::is_convertible_v<std::invoke_result_t<const MakeLoss&, Own>, Wanted>;
    static_assert(gives_loss,
                  "halfstep: the loss function must return a Loss on the Trainer's device, as hs::cross_entropy does; "
                  "make one of an activation with hs::mean_loss(x).");
    if constexpr (gives_loss) {
      feed.loss = [&make_loss](const Feed::Batch& batch) -> Wanted {
        return make_loss(std::move(*static_cast<Own*>(batch.get())));
      };
    }
  }
  return feed;
}

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/feed.ipp>
#endif
