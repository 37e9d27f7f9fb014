#pragma once

#include <halfstep/cpu/gemm_plan.hpp>
#include <halfstep/cpu/integer_simd.hpp>

// Rounds bfloat16 operands to cells. A line is a row of the left operand or a column of the right one. It is cut into
// blocks along the sum, and each block has a unit of its own: the value of an integer 1.
//
// All arithmetic here is exact or in a fixed order, so every instruction set gives the same integers.
namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

enum class Side { left, right };

/// `Steps` integers make a cell.
template <int Steps>
struct IntegerFormat {
  static constexpr int bits = 32 / Steps;
  static constexpr Index block_steps = Steps == 2 ? 512 : 256;
  static constexpr Index block_cells = block_steps / Steps;
  /// For int16. Rounding adds at most 12 to a block's Euclidean length, which then stays below the root of 2^31. So by
  /// the Cauchy-Schwarz inequality, no dot product of two blocks leaves int32.
  static constexpr float longest = 46000;

  explicit IntegerFormat(Side side)
      : largest(Steps == 2           ? 32767.0F
                : side == Side::left ? 127.0F
                                     : 64.0F),
        sign_bits(Steps == 2                                    ? 0x80008000U
                  : side == Side::left && left_byte_offset != 0 ? 0U
                                                                : 0x80808080U) {}

  /// values[i] * factor, to the nearest integers. Adding 2^23 leaves those in a float's low bits.
  HALFSTEP_INLINE Cells cells_of(const Floats (&values)[Steps], Floats factor) const {
    constexpr std::uint32_t bits_of_shifter = 0x4B000000U;
    const Floats shifter(static_cast<float>((1 << 23) + (1 << (bits - 1))));
    Cells cells = Cells{} + (bits_of_shifter ^ sign_bits);
#pragma GCC unroll 4
    for (int i = 0; i < Steps; ++i) cells ^= (Cells)multiply_add(values[i], factor, shifter).raw << (bits * i);
    return cells;
  }

  float largest;
  std::uint32_t sign_bits;  ///< Flipping these takes away the offset that rounding added.
};

/// The scales of a vector of blocks, from their largest magnitudes.
class BlockScales {
 public:
  BlockScales() = default;
  HALFSTEP_INLINE explicit BlockScales(Floats peaks) : peaks_(peaks) {}

  /// A power of two that brings the peak into [2, 4), so that squares neither overflow nor vanish.
  HALFSTEP_INLINE Floats leveller() const { return (Floats::Raw)(exponent - ((Cells)floored().raw & exponent)); }

  /// What to multiply by before rounding. `squares` sums those of the levelled values, and is only read for int16.
  template <int Steps>
  HALFSTEP_INLINE Floats factors(const IntegerFormat<Steps>& format, Floats squares) const {
    Floats factor = Floats(format.largest) / (floored() * leveller());
    if constexpr (Steps == 2) {
      const Floats by_length = Floats(format.longest) / sqrt(squares + Floats(0x1p-20F));
      factor = choose(by_length < factor, by_length, factor);
    }
    // With a power of two, most bfloat16 become int16 without any error. 16 digits keep int8's products exact in float.
    constexpr std::uint32_t kept_bits = Steps == 2 ? exponent : 0xFFFFFF00U;
    return Floats((Floats::Raw)((Cells)factor.raw & kept_bits)) * leveller();
  }

  /// NaN for a block that holds an infinity or a NaN, which so reaches all the sums that it is part of.
  HALFSTEP_INLINE Floats units(Floats factors) const {
    const Floats nan(std::numeric_limits<float>::quiet_NaN());
    const Floats unit = choose(peaks_ == Floats(0), Floats(0), Floats(1) / factors);
    return choose(peaks_ < Floats(math::infinity<float>()), unit, nan);
  }

 private:
  static constexpr std::uint32_t exponent = 0x7F800000U;

  /// The factor of a lower peak would overflow.
  HALFSTEP_INLINE Floats floored() const { return choose(peaks_ > Floats(0x1p-110F), peaks_, Floats(0x1p-110F)); }

  Floats peaks_;
};

/// A vector of words with two bfloat16 each, of which `left` remain. Missing ones are zeros.
HALFSTEP_INLINE Cells load_pairs(const bfloat16* from, Index left) {
  if (__builtin_expect(left >= 2 * Floats::lanes, 1)) return read_bytes<Cells>(from);
  Cells part;
  read_part<vector_bytes>(&part, from, left * Index{sizeof(bfloat16)});
  return part;
}
HALFSTEP_INLINE Floats firsts(Cells pairs) { return (Floats::Raw)(pairs << 16); }
HALFSTEP_INLINE Floats seconds(Cells pairs) { return (Floats::Raw)(pairs & 0xFFFF0000U); }

HALFSTEP_INLINE Floats add_square(Floats value, Floats leveller, Floats sum) {
  const Floats levelled = value * leveller;
  return multiply_add(levelled, levelled, sum);
}

/// One block of several lines. Either the steps of a line or the lines of a step are next to each other in memory, and
/// the others are `stride` apart.
struct OperandBlock {
  const bfloat16* data;
  Index stride, lines, steps;
};

/// For up to a vector of lines whose steps are next to each other.
inline Floats peaks_along(const OperandBlock& block) {
  constexpr Index n = Floats::lanes;
  Floats square[n] = {};
  for (Index i = 0; i < block.lines; ++i) {
    const bfloat16* line = block.data + i * block.stride;
    Cells peaks{};
    for (Index p = 0; p < block.steps; p += 2 * n)
      peaks = larger_magnitudes(load_pairs(line + p, block.steps - p), peaks);
    square[i].raw = (Floats::Raw)peaks;
  }
  transpose(square);
  Cells peaks{};
#pragma GCC unroll 16
  for (const Floats& part : square) peaks = larger_magnitudes((Cells)part.raw, peaks);
  return seconds(larger_magnitudes(peaks << 16, peaks));
}

/// A line's squares go into the same 32 partial sums, however wide a vector is.
inline Floats squares_along(const OperandBlock& block, Floats levellers) {
  constexpr Index n = Floats::lanes;
  constexpr Index vectors = 16 / n;
  Floats squares[vectors][n] = {};
  for (Index i = 0; i < block.lines; ++i) {
    const bfloat16* line = block.data + i * block.stride;
    const Floats leveller(levellers.raw[i]);
    Floats of_firsts[vectors] = {};
    Floats of_seconds[vectors] = {};
    for (Index p = 0; p < block.steps; p += 32) {
#pragma GCC unroll 4
      for (Index v = 0; v < vectors; ++v) {
        const Cells pairs = load_pairs(line + least(p + 2 * n * v, block.steps), block.steps - p - 2 * n * v);
        of_firsts[v] = add_square(firsts(pairs), leveller, of_firsts[v]);
        of_seconds[v] = add_square(seconds(pairs), leveller, of_seconds[v]);
      }
    }
#pragma GCC unroll 4
    for (Index v = 0; v < vectors; ++v) squares[v][i] = of_firsts[v] + of_seconds[v];
  }
  Floats total(0);
  for (auto& square : squares) {
    transpose(square);
#pragma GCC unroll 16
    for (const Floats& part : square) total = total + part;
  }
  return total;
}

/// Rounds up to a vector of lines whose steps are next to each other, into [lines, cells]. It writes whole vectors.
template <int Steps>
[[gnu::noinline]] void round_along(const IntegerFormat<Steps> format, const OperandBlock block, std::uint32_t* to,
                                   Index to_stride, float* units) {
  constexpr Index n = Floats::lanes;
  constexpr auto lanes = std::make_index_sequence<n>{};
  const BlockScales scales(peaks_along(block));
  const Floats factors = scales.factors(format, Steps == 2 ? squares_along(block, scales.leveller()) : Floats(0));
  narrow(units, scales.units(factors));
  for (Index i = 0; i < block.lines; ++i) {
    const bfloat16* line = block.data + i * block.stride;
    const Floats factor(factors.raw[i]);
    std::uint32_t* cells = to + i * to_stride;
    for (Index p = 0; p < block.steps; p += Steps * n, cells += n) {
      // The first pass over the next lines has too little arithmetic to hide its waiting for memory.
      for (Index ahead = 0; ahead < Steps * n; ahead += 32)
        Register<float>::prefetch(line, n * block.stride + p + ahead);
      const Cells pairs = load_pairs(line + p, block.steps - p);
      if constexpr (Steps == 2) {
        write_bytes(cells, format.cells_of({firsts(pairs), seconds(pairs)}, factor));
      } else {
        const Cells more = load_pairs(line + least(p + 2 * n, block.steps), block.steps - p - 2 * n);
        const Cells early = every_other<0>(pairs, more, lanes);
        const Cells late = every_other<1>(pairs, more, lanes);
        write_bytes(cells, format.cells_of({firsts(early), seconds(early), firsts(late), seconds(late)}, factor));
      }
    }
  }
}

/// The most lines that round_across takes.
inline constexpr Index most_lines_across = 384;

/// Calls visit(step, group, pairs) with a cell's steps of each group of two vectors of lines, in the order of memory.
template <int Steps, class Visit>
HALFSTEP_INLINE void walk_across(const OperandBlock& block, const Visit& visit) {
  constexpr Index group_lines = 2 * Floats::lanes;
  for (Index p = 0; p < block.steps; p += Steps) {
    const bool has_all_steps = p + Steps <= block.steps;
    for (Index j = 0; j < block.lines; j += group_lines) {
      const bfloat16* corner = block.data + p * block.stride + j;
      Cells pairs[Steps];
      if (__builtin_expect(has_all_steps && j + group_lines <= block.lines, 1)) {
#pragma GCC unroll 4
        for (Index s = 0; s < Steps; ++s) pairs[s] = read_bytes<Cells>(corner + s * block.stride);
      } else {
#pragma GCC unroll 4
        for (Index s = 0; s < Steps; ++s)
          pairs[s] = p + s < block.steps ? load_pairs(corner + s * block.stride, block.lines - j) : Cells{};
      }
      visit(p, j / group_lines, pairs);
    }
  }
}

/// Writes what belongs to the even and to the odd lines of a group in the lines' order.
template <class Word>
HALFSTEP_INLINE void write_interleaved(Word* to, Floats even, Floats odd) {
  constexpr auto lanes = std::make_index_sequence<Vec<Word>::lanes>{};
  write_bytes(to, interleave<0>(even, odd, lanes).raw);
  write_bytes(to + Vec<Word>::lanes, interleave<1>(even, odd, lanes).raw);
}

/// Rounds lines that are next to each other, into panels of [cells, a tile's columns] that start `panel_size` apart.
template <int Steps>
[[gnu::noinline]] void round_across(const IntegerFormat<Steps> format, const OperandBlock block, std::uint32_t* to,
                                    Index panel_size, float* units) {
  constexpr Index group_lines = 2 * Floats::lanes;
  constexpr Index columns = Blocking<float>::columns;
  constexpr Index rows_ahead = 16;
  struct Half {
    BlockScales scales;
    Floats leveller, squares, factors;
  };
  struct Group {
    Cells peaks;
    Half even, odd;
  } groups[most_lines_across / group_lines];
  const Index count = ceil_div(block.lines, group_lines);

  for (Index g = 0; g < count; ++g) groups[g].peaks = Cells{};
  walk_across<Steps>(block, [&](Index p, Index g, const Cells(&pairs)[Steps]) {
    Cells peaks = groups[g].peaks;
#pragma GCC unroll 4
    for (Index s = 0; s < Steps; ++s) {
      Register<float>::prefetch(block.data, (p + s + rows_ahead) * block.stride + g * group_lines);
      peaks = larger_magnitudes(pairs[s], peaks);
    }
    groups[g].peaks = peaks;
  });

  const auto start = [](Floats peaks) {
    const BlockScales scales(peaks);
    return Half{.scales = scales, .leveller = scales.leveller(), .squares = Floats(0), .factors = Floats(0)};
  };
  for (Index g = 0; g < count; ++g) {
    groups[g].even = start(firsts(groups[g].peaks));
    groups[g].odd = start(seconds(groups[g].peaks));
  }
  if constexpr (Steps == 2) {
    walk_across<Steps>(block, [&](Index /*p*/, Index g, const Cells(&pairs)[Steps]) {
      for (const Cells& step : pairs) {
        groups[g].even.squares = add_square(firsts(step), groups[g].even.leveller, groups[g].even.squares);
        groups[g].odd.squares = add_square(seconds(step), groups[g].odd.leveller, groups[g].odd.squares);
      }
    });
  }
  for (Index g = 0; g < count; ++g) {
    Half& even = groups[g].even;
    Half& odd = groups[g].odd;
    even.factors = even.scales.factors(format, even.squares);
    odd.factors = odd.scales.factors(format, odd.squares);
    write_interleaved(units + g * group_lines, even.scales.units(even.factors), odd.scales.units(odd.factors));
  }

  walk_across<Steps>(block, [&](Index p, Index g, const Cells(&pairs)[Steps]) {
    Floats even[Steps];
    Floats odd[Steps];
#pragma GCC unroll 4
    for (Index s = 0; s < Steps; ++s) {
      even[s] = firsts(pairs[s]);
      odd[s] = seconds(pairs[s]);
    }
    const auto line = static_cast<std::size_t>(g * group_lines);
    write_interleaved(to + line / columns * panel_size + p / Steps * columns + line % columns,
                      (Floats::Raw)format.cells_of(even, groups[g].even.factors),
                      (Floats::Raw)format.cells_of(odd, groups[g].odd.factors));
  });
}

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
