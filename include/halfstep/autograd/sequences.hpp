#pragma once

#include <halfstep/backend/kernels/attention.hpp>
#include <halfstep/backend/kernels/gather.hpp>
#include <halfstep/backend/runtime.hpp>

#include <map>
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
  IndexList(Runtime& runtime, std::vector<std::int32_t> values);

  void require_below(Index limit, const char* op) const;

  /// The kernel that adds each row of `gradient` to the row of `table` that it was gathered from.
  template <class T, class Out>
  kernel::Scatter<T, Out> scatter(const kernel::Around& around, const T* gradient, Out* table) {
    if (!order_ || !order_.allocation()->exists()) group();
    return {around, std::ssize(host), groups_, device.data(), order_.data(), starts_.data(), gradient, table};
  }

  const std::vector<std::int32_t> host;
  const Buffer<std::int32_t> device;

 private:
  void group();

  Buffer<std::int32_t> order_, starts_;
  Index groups_ = 0;
};

/// How the rows of a tensor divide into sequences that lie end to end.
struct SequenceLayout {
  SequenceLayout(Runtime& runtime, std::vector<std::int32_t> sizes);

  Index count() const { return std::ssize(lengths); }
  Index rows() const { return sequence_of.size(); }
  kernel::Ragged ragged() const { return {offsets->device.data(), rows(), longest}; }

  std::vector<std::int32_t> lengths;
  Index longest = 0;
  std::shared_ptr<IndexList> offsets, positions;
  Buffer<std::int32_t> sequence_of;
  /// Sines and cosines of the positions, made on first use, by an element's size and the frequencies.
  mutable std::map<std::pair<std::size_t, std::vector<double>>, std::shared_ptr<Allocation>> rotary_tables;
};

using Layout = std::shared_ptr<const SequenceLayout>;

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/autograd/sequences.ipp>
#endif
