#pragma once

#include <halfstep/xla/recorder.hpp>

namespace halfstep::detail::xla {

/// Between sequences that lie end to end, and a padded rectangle of them. Their lengths are inputs.
class Packing {
 public:
  /// `token_room` is the usual one by default.
  Packing(Recorder& r, const std::int32_t* device_offsets, Index count, Index token_room = 0)
      : offsets(r.on_host(device_offsets, count + 1)),
        longest(longest_of(offsets)),
        length(room_for_length(longest)),
        sequences(Frame::with_room({count}, room_for(count))),
        tokens(Frame::with_room({offsets.back()},
                                token_room > 0 ? token_room : room_for_tokens(count, offsets.back(), longest))),
        r_(r) {
    std::vector<Value>& known = r.notes(device_offsets, tokens.room());
    if (known.empty()) known = make_tables();
    rows_ = known[0];
    places_ = known[1];
    lengths = known[2];
  }

  /// [tokens, ...] to [sequences, length, ...], with zeros after each one's end.
  Value padded(Value x) const {
    return r_.share(reshape(pick_or_zero(x, 0, rows_), x.shape().splice(0, 1, {sequences.room(), length})));
  }
  Value packed(Value x) const {
    return r_.share(pick(reshape(x, x.shape().splice(0, 2, {sequences.room() * length})), 0, places_));
  }
  Value owners() const { return places_ / static_cast<double>(length); }

  const std::vector<std::int32_t> offsets;
  const Index longest, length;
  const Frame sequences, tokens;
  Value lengths;

 private:
  static Index longest_of(const std::vector<std::int32_t>& offsets) {
    Index longest = 0;
    for (std::size_t i = 1; i < offsets.size(); ++i) longest = most(longest, offsets[i] - offsets[i - 1]);
    return longest;
  }

  std::vector<Value> make_tables() const {
    std::vector<std::int32_t> rows(sequences.room() * length, -1);
    std::vector<std::int32_t> places(tokens.room());
    std::vector<std::int32_t> sizes(sequences.room());
    for (Index s = 0; s < sequences.rows; ++s) {
      sizes[s] = offsets[s + 1] - offsets[s];
      for (std::int32_t i = 0; i < sizes[s]; ++i) {
        rows[s * length + i] = offsets[s] + i;
        places[offsets[s] + i] = static_cast<std::int32_t>(s * length + i);
      }
    }
    return {r_.input(rows), r_.input(places), r_.input(sizes)};
  }

  Recorder& r_;
  Value rows_, places_;
};

}  // namespace halfstep::detail::xla
