#pragma once

#include <halfstep/cpu/integer_rounding.hpp>

// The operands of an integer product, rounded and laid out for its tiles. What pads them to whole tiles is left as it
// was, since the sums that it goes into are never written out.
namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

/// Lines of an operand, as it lies in memory.
struct OperandLines {
  const bfloat16* data;
  Index stride;
  bool along;  ///< Whether a line's steps are next to each other.
  Index lines, steps;

  OperandLines part(Index first_line, Index most_lines, Index first_step, Index most_steps) const {
    const Index offset = along ? first_line * stride + first_step : first_step * stride + first_line;
    return {.data = data + offset,
            .stride = stride,
            .along = along,
            .lines = least(most_lines, lines - first_line),
            .steps = least(most_steps, steps - first_step)};
  }
  OperandBlock block() const { return {.data = data, .stride = stride, .lines = lines, .steps = steps}; }
};

/// [rows, columns] of cells into its transpose, in whole squares of vectors.
[[gnu::noinline]] inline void transpose_cells(const std::uint32_t* from, Index from_stride, Index rows, Index columns,
                                              std::uint32_t* to, Index to_stride) {
  constexpr Index n = Floats::lanes;
  for (Index j = 0; j < columns; j += n) {
    for (Index i = 0; i < rows; i += n) {
      Floats square[n];
#pragma GCC unroll 16
      for (Index r = 0; r < n; ++r) square[r].raw = read_bytes<Floats::Raw>(from + (i + r) * from_stride + j);
      transpose(square);
#pragma GCC unroll 16
      for (Index r = 0; r < n; ++r) write_bytes(to + (j + r) * to_stride + i, square[r].raw);
    }
  }
}

/// How a sum of `steps` divides into cells and blocks.
template <int Steps>
struct IntegerDepth {
  using Format = IntegerFormat<Steps>;

  explicit IntegerDepth(Index steps)
      : cells(ceil_div(steps, Steps)),
        padded_cells(round_up(cells, Floats::lanes)),
        blocks(ceil_div(steps, Format::block_steps)) {}

  Index cells_in(Index block) const { return least(Format::block_cells, cells - block * Format::block_cells); }

  Index cells, padded_cells, blocks;
};

/// The left operand, as [rows, cells]. All workers share it.
template <int Steps>
class LeftOperand {
  using Format = IntegerFormat<Steps>;
  static constexpr Index columns = Blocking<float>::columns;

 public:
  /// A task rounds this many rows. Transposed, they are whole cache lines of each step.
  static constexpr Index band(bool along) { return along ? 2 * Floats::lanes : 128; }
  static constexpr Index scratch_cells = band(false) * Format::block_cells;

  LeftOperand(Memory& memory, Index most_rows, IntegerDepth<Steps> depth)
      // An odd number of cache lines keeps a tile's rows out of each other's cache sets.
      : row_stride(round_up(depth.cells, 32) + 16),
        unit_stride(round_up(most_rows, 32) + 16),
        cells(memory, unit_stride * row_stride, Purpose::workspace),
        units(memory, unit_stride * depth.blocks, Purpose::workspace) {}

  /// Rounds one block of the band from `top` on.
  void round(const OperandLines& all, Index top, Index block, std::uint32_t* scratch) const {
    const Format format(Side::left);
    const OperandLines part = all.part(top, band(all.along), block * Format::block_steps, Format::block_steps);
    std::uint32_t* const to = cells.data() + top * row_stride + block * Format::block_cells;
    float* const its_units = units.data() + block * unit_stride + top;
    if (all.along) {
      for (Index i = 0; i < part.lines; i += Floats::lanes)
        round_along(format, part.part(i, Floats::lanes, 0, part.steps).block(), to + i * row_stride, row_stride,
                    its_units + i);
      return;
    }
    round_across(format, part.block(), scratch, columns * Format::block_cells, its_units);
    for (Index i = 0; i < part.lines; i += columns) {
      transpose_cells(scratch + i * Format::block_cells, columns, ceil_div(part.steps, Steps),
                      least(columns, part.lines - i), to + i * row_stride, row_stride);
    }
  }

  const Index row_stride, unit_stride;
  const Buffer<std::uint32_t> cells;
  const Buffer<float> units;  ///< [blocks, rows]
};

/// A strip of the right operand's columns, as panels of [cells, a tile's columns]. Each worker rounds its own, into its
/// L2 cache.
template <int Steps>
struct RightStrip {
  using Format = IntegerFormat<Steps>;
  static constexpr Index columns = Blocking<float>::columns;
  static constexpr bool has_starts = Steps == 4 && left_byte_offset != 0;

  IntegerDepth<Steps> depth;
  Index width;  ///< What there is room for.
  std::uint32_t* cells;
  float* units;           ///< [blocks, width]
  std::uint32_t* starts;  ///< The same: what a sum starts from, so that the left bytes' offset cancels.

  Index panel_size() const { return depth.padded_cells * columns; }

  void round(const OperandLines& strip, std::uint32_t* scratch) const {
    const Format format(Side::right);
    const auto corner = [&](Index j, Index block) {
      return cells + j / columns * panel_size() + block * Format::block_cells * columns + j % columns;
    };
    // Both orders read the operand as it lies in memory.
    const Index band = strip.along ? Floats::lanes : most_lines_across;
    for (Index j = 0; j < strip.lines; j += band) {
      for (Index block = 0; block < depth.blocks; ++block) {
        const OperandBlock part = strip.part(j, band, block * Format::block_steps, Format::block_steps).block();
        float* const its_units = units + block * width + j;
        if (strip.along) {
          round_along(format, part, scratch, Format::block_cells, its_units);
          transpose_cells(scratch, Format::block_cells, band, depth.cells_in(block), corner(j, block), columns);
        } else {
          round_across(format, part, corner(j, block), panel_size(), its_units);
        }
        for (Index i = j; has_starts && i < j + part.lines; i += columns)
          find_starts(corner(i, block), depth.cells_in(block), least(band, columns), starts + block * width + i);
      }
    }
  }

 private:
  static void find_starts(const std::uint32_t* panel, Index count, Index lines, std::uint32_t* to) {
    constexpr std::uint32_t offsets = left_byte_offset * 0x01010101U;
    for (Index j = 0; j < lines; j += Floats::lanes) {
      Cells sums[4] = {};  // Four chains hide the instruction's latency.
      Index p = 0;
      for (; p + 4 <= count; p += 4) {
#pragma GCC unroll 4
        for (Index u = 0; u < 4; ++u) add_dots<4>(offsets, read_bytes<Cells>(panel + (p + u) * columns + j), sums[u]);
      }
      for (; p < count; ++p) add_dots<4>(offsets, read_bytes<Cells>(panel + p * columns + j), sums[0]);
      write_bytes(to + j, Cells{} - (sums[0] + sums[1] + sums[2] + sums[3]));
    }
  }
};

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu
