#pragma once

#include <halfstep/backend/kernels/elementwise.hpp>
#include <halfstep/xla/recorder.hpp>

// The CPU's masks. The host makes each example's key, since that takes 64-bit products.
namespace halfstep::detail::xla {

struct Keys {
  Value low, high;

  /// RandomKey::magnitude, of positions in u32.
  Value magnitude(Value position) const {
    Value x = position * 0x9E3779B9U + low;
    x = (x ^ x >> 16) * 0x7FEB352DU + high;
    return (x ^ x >> 15) * 0x846CA68BU;
  }

  Keys in_shape(const Dims& shape) const { return {reshape(low, shape), reshape(high, shape)}; }
};

/// Of so many examples, `step` apart.
inline Keys keys_of(Recorder& r, const kernel::DropoutMask& mask, Index count, Index first = 0, Index step = 1) {
  std::vector<std::uint32_t> low(count);
  std::vector<std::uint32_t> high(count);
  for (Index i = 0; i < count; ++i) {
    const std::uint64_t key = mask.key_of(first + i * step).value;
    low[i] = static_cast<std::uint32_t>(key);
    high[i] = static_cast<std::uint32_t>(key >> 32);
  }
  return {r.input(low), r.input(high)};
}

inline Value is_dropped(const kernel::DropoutMask& mask, const Keys& keys, Value elements) {
  return keys.magnitude(cast(elements, Type::u32)) < mask.threshold();
}

inline Value apply_mask(const kernel::DropoutMask& mask, Value dropped, Value x) {
  return choose(dropped, 0, x * mask.kept_scale<double>());
}

/// Dropout of [rows, width].
inline Value drop_in_rows(Recorder& r, Value x, const Frame& frame, const kernel::DropoutMask& mask,
                          const kernel::RowOwners& owners, bool whole_examples = false) {
  if (!mask.active() || frame.size() == 0) return x;
  const Dims column{frame.room(), 1};
  const auto parts = static_cast<double>(owners.parts);
  const Value row = iota(r.program, column, 0);
  Value example = row / parts;
  Value place = row % parts;
  Index examples = ceil_div(frame.room(), owners.parts);
  if (owners.sequence) {
    const Index tokens = frame.rows / owners.parts;
    const Frame listed = frame.varies ? Frame::with_room({tokens}, examples) : Frame{tokens};
    const auto of_row = [&](const std::int32_t* list) {
      const Value all = r.read(list, listed);
      return reshape(owners.parts == 1 ? all : pick(all, 0, row / parts), column);
    };
    examples = room_for(r.on_host(owners.sequence + tokens - 1, 1)[0] + 1);
    example = of_row(owners.sequence);
    place = of_row(owners.position) * parts + place;
  }
  Keys keys = keys_of(r, mask, examples);
  if (owners.sequence || owners.parts > 1) keys = {pick(keys.low, 0, example), pick(keys.high, 0, example)};
  keys = keys.in_shape(column);
  if (whole_examples) return x * apply_mask(mask, is_dropped(mask, keys, row * 0), constant(r.program, x.type(), 1));
  const Index width = frame.shape[1];
  const Value elements = place * static_cast<double>(width) + iota(r.program, {1, width}, 1);
  return apply_mask(mask, is_dropped(mask, keys, elements), x);
}

template <class T>
void lower(Recorder& r, const kernel::Dropout<T>& k) {
  const Frame frame = r.frame(k.x, {k.rows, k.width});
  r.store(k.out, frame, drop_in_rows(r, r.load(k.x, frame), frame, k.mask, k.owners, k.whole_examples), true);
}

}  // namespace halfstep::detail::xla
