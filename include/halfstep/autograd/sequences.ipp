#pragma once

#include <halfstep/autograd/sequences.hpp>

#include <algorithm>
#include <limits>
#include <numeric>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE IndexList::IndexList(Runtime& runtime, std::vector<std::int32_t> values)
    : host(std::move(values)), device(Buffer<std::int32_t>::copy_of(runtime, host)) {}

HALFSTEP_CORE_INLINE void IndexList::require_below(Index limit, const char* op) const {
  for (Index i = 0; i < std::ssize(host); ++i) {
    require(host[i] >= 0 && host[i] < limit, op, ": index ", host[i], " at position ", i, " is outside [0, ", limit,
            ")");
  }
}

HALFSTEP_CORE_INLINE void IndexList::group() {
  std::vector<std::int32_t> order, starts;
  for (std::int32_t i = 0; i < std::ssize(host); ++i) {
    if (host[i] >= 0) order.push_back(i);
  }
  std::sort(order.begin(), order.end(), [&](auto a, auto b) { return std::pair(host[a], a) < std::pair(host[b], b); });
  for (std::int32_t i = 0; i < std::ssize(order); ++i) {
    if (i == 0 || host[order[i]] != host[order[i - 1]]) starts.push_back(i);
  }
  groups_ = std::ssize(starts);
  // To the most that there could be, so that memory follows from shapes alone.
  starts.resize(order.size() + 1, static_cast<std::int32_t>(order.size()));
  starts_ = Buffer<std::int32_t>::copy_of(device.memory(), starts);
  order_ = Buffer<std::int32_t>::copy_of(device.memory(), order);
}

HALFSTEP_CORE_INLINE SequenceLayout::SequenceLayout(Runtime& runtime, std::vector<std::int32_t> sizes)
    : lengths(std::move(sizes)) {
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
  runtime.note_sequences(offsets->device.data(), count(), rows(), longest);
}

}  // namespace halfstep::detail
