#pragma once

#include <halfstep/data/dataset.hpp>
#include <halfstep/train/train_step.hpp>

namespace halfstep::detail {

/// A data set and its loss without their types, so that the loop is compiled once.
template <class D>
struct Feed {
  using Batch = std::shared_ptr<void>;
  Index size;
  std::function<Index(Index row)> size_of;  ///< If the examples differ.
  std::function<std::vector<Index>(Index count)> largest;
  /// Without an epoch, for planning.
  std::function<Batch(std::span<const Index> rows, std::optional<Index> epoch)> fetch;
  std::function<Loss<D>(const Batch&)> loss;

  template <class Data, class MakeLoss>
  Feed(const Data& data, const MakeLoss& make_loss)
      : size(static_cast<Index>(data.size())), largest([&data](Index count) { return largest_rows(data, count); }) {
    using Own = std::remove_cvref_t<decltype(data.batch(std::span<const Index>{}))>;
    if constexpr (SizedDataset<Data>) size_of = [&data](Index row) { return static_cast<Index>(data.size_of(row)); };
    fetch = [&data](std::span<const Index> rows, [[maybe_unused]] std::optional<Index> epoch) {
      if constexpr (requires { data.batch(rows, *epoch); }) {
        if (epoch) return std::shared_ptr<Own>(new Own(data.batch(rows, *epoch)));
      }
      return std::shared_ptr<Own>(new Own(data.batch(rows)));
    };
    loss = [&make_loss](const Batch& batch) { return make_loss(std::move(*static_cast<Own*>(batch.get()))); };
  }

  RowsLoss<D> of_rows(std::optional<Index> epoch = {}) const {
    return [this, epoch](std::span<const Index> rows) { return loss(fetch(rows, epoch)); };
  }

  /// The size of the mean example over that of these.
  double typical_share(const std::vector<Index>& rows) const {
    if (!size_of) return 1;
    double all = 0, worst = 0;
    for (Index row = 0; row < size; ++row) all += static_cast<double>(size_of(row)) / static_cast<double>(size);
    for (const Index row : rows) worst += static_cast<double>(size_of(row)) / static_cast<double>(rows.size());
    return all > 0 ? all / worst : 1;
  }
};

}  // namespace halfstep::detail
