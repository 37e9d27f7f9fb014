#pragma once

#include <halfstep/backend/kernels/reduce.hpp>

namespace halfstep::detail::kernel {

/// out[o, j] = table[o, ids[j]], or zeros for a negative id.
template <class T>
struct Gather : Around {
  using Acc = Wide<T>;
  Index count;
  const std::int32_t* ids;
  const T* table;
  T* out;

  Index tasks() const { return outer * count; }
  Index task_size() const { return inner; }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    const Index id = ids[task % count], from = (task / count * length + id) * inner;
    for (Index i = 0; i < inner; i += L::width) {
      L::store(out + task * inner + i, id < 0 ? typename L::V(0) : L::load(table + from + i, inner - i), inner - i);
    }
  }
};

/// Gather's backward: adds to `table`. One task sums all uses of an id in a fixed order, so there are no atomics.
template <class T, class Out>
struct Scatter : Around {
  using Acc = Wide<T>;
  static constexpr Index span = 64;
  Index count, groups;
  const std::int32_t* ids;
  const std::int32_t* order;   ///< Places in `ids`, sorted by id.
  const std::int32_t* starts;  ///< Where each group of equal ids starts in `order`, and where the last ends.
  const T* gradient;
  Out* table;

  Index tasks() const { return outer * groups * ceil_div(inner, span); }
  Index task_size() const { return least(inner, span) * ceil_div(count, groups); }

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    const Index spans = ceil_div(inner, span), group = task / spans % groups, slab = task / spans / groups;
    const Index first = starts[group], last = starts[group + 1], end = least(inner, (task % spans + 1) * span);
    Out* row = table + (slab * length + ids[order[first]]) * inner;
    for (Index i = task % spans * span; i < end; i += L::width) {
      auto total = L::load(row + i, end - i);
      for (Index use = first; use < last; ++use) {
        total = total + L::load(gradient + (slab * count + order[use]) * inner + i, end - i);
      }
      L::store(row + i, total, end - i);
    }
  }
};

}  // namespace halfstep::detail::kernel
