#pragma once

#include <halfstep/backend/kernels/attention.hpp>
#include <halfstep/backend/kernels/gather.hpp>
#include <halfstep/backend/runtime.hpp>

#include <algorithm>
#include <limits>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

namespace halfstep::detail {

template <class Range>
std::vector<std::int32_t> to_int32(const Range& values, const char* what) {
  std::vector<std::int32_t> result;
  result.reserve(std::size(values));
  for (const auto value : values) {
    static_assert(std::is_integral_v<decltype(value)>, "halfstep: ids, labels and lengths must be integers.");
    require(std::in_range<std::int32_t>(+value), what, ": ", +value, " does not fit 32 bits");
    result.push_back(static_cast<std::int32_t>(value));
  }
  return result;
}

/// Integers on a device. They come from the host, which keeps them, so checking and sorting never wait for the device.
class IndexList {
 public:
  IndexList(Runtime& runtime, std::vector<std::int32_t> values)
      : host(std::move(values)), device(Buffer<std::int32_t>::copy_of(runtime, host)) {}

  void require_below(Index limit, const char* op) const {
    for (Index i = 0; i < std::ssize(host); ++i) {
      require(host[i] >= 0 && host[i] < limit, op, ": index ", host[i], " at position ", i, " is outside [0, ", limit,
              ")");
    }
  }

  /// The kernel that adds each row of `gradient` to the row of `table` that it was gathered from.
  template <class T, class Out>
  kernel::Scatter<T, Out> scatter(const kernel::Around& around, const T* gradient, Out* table) {
    if (!order_ || !order_.allocation()->exists()) group();
    return {around, std::ssize(host), groups_, device.data(), order_.data(), starts_.data(), gradient, table};
  }

  const std::vector<std::int32_t> host;
  const Buffer<std::int32_t> device;

 private:
  void group() {
    std::vector<std::int32_t> order, starts;
    for (std::int32_t i = 0; i < std::ssize(host); ++i) {
      if (host[i] >= 0) order.push_back(i);
    }
    std::sort(order.begin(), order.end(),
              [&](auto a, auto b) { return std::pair(host[a], a) < std::pair(host[b], b); });
    for (std::int32_t i = 0; i < std::ssize(order); ++i) {
      if (i == 0 || host[order[i]] != host[order[i - 1]]) starts.push_back(i);
    }
    groups_ = std::ssize(starts);
    // To the most that there could be, so that memory follows from shapes alone.
    starts.resize(order.size() + 1, static_cast<std::int32_t>(order.size()));
    starts_ = Buffer<std::int32_t>::copy_of(device.memory(), starts);
    order_ = Buffer<std::int32_t>::copy_of(device.memory(), order);
  }

  Buffer<std::int32_t> order_, starts_;
  Index groups_ = 0;
};

/// How the rows of a tensor divide into sequences that lie end to end.
struct SequenceLayout {
  SequenceLayout(Runtime& runtime, std::vector<std::int32_t> sizes) : lengths(std::move(sizes)) {
    std::vector<std::int32_t> starts{0}, owners, places;
    for (std::int32_t sequence = 0; sequence < count(); ++sequence) {
      const std::int32_t length = lengths[sequence];
      require(length >= 0 && length <= std::numeric_limits<std::int32_t>::max() - starts.back(), "sequence ", sequence,
              " cannot have the length ", length);
      starts.push_back(starts.back() + length);
      longest = std::max<Index>(longest, length);
      owners.resize(starts.back(), sequence);
      places.resize(starts.back());
      std::iota(places.end() - length, places.end(), 0);
    }
    offsets = std::make_shared<IndexList>(runtime, std::move(starts));
    positions = std::make_shared<IndexList>(runtime, std::move(places));
    sequence_of = Buffer<std::int32_t>::copy_of(runtime, owners);
  }

  Index count() const { return std::ssize(lengths); }
  Index rows() const { return sequence_of.size(); }
  kernel::Ragged ragged() const { return {offsets->device.data(), rows(), longest}; }

  std::vector<std::int32_t> lengths;
  Index longest = 0;
  std::shared_ptr<IndexList> offsets, positions;
  Buffer<std::int32_t> sequence_of;
};

using Layout = std::shared_ptr<const SequenceLayout>;

}  // namespace halfstep::detail
