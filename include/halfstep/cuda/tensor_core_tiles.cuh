#pragma once

#include <halfstep/cuda/general_tiles.cuh>
#include <halfstep/cuda/mma.cuh>

namespace halfstep::detail::cuda {

/// Code for GPUs before 9.0 needs a few more registers for the same kernel.
#if __CUDA_ARCH__ >= 900
inline constexpr bool takes_more_registers = false;
#else
inline constexpr bool takes_more_registers = true;
#endif

/// The engine of general_tiles.cuh for 16-bit types, and for floats as tf32. A warp has 16 rows, which stay in its
/// registers; four neighbouring lanes share a row. All memory is moved in pieces of 16 bytes.
template <class T, int Size>
struct TensorCoreTiles {
  using A = float;
  using Rows = Slice<const T>;
  using Word = std::uint32_t;
  static constexpr int rows = 2, entries = 8, own_rows = 16 * block_warps, span = Size;
  static constexpr int piece_size = sizeof(uint4) / sizeof(T), pieces = Size / piece_size;
  /// How many blocks of each kernel should fit the registers of a multiprocessor, with no spill up to heads of 64.
  static constexpr int fewer = pieces == 8 && takes_more_registers ? 1 : 0;
  static constexpr int forward_blocks = pieces > 8 ? 2 : pieces == 8 ? 4 - fewer : 5;
  static constexpr int query_blocks = pieces > 8 ? 2 : sizeof(T) == 4 ? 3 : 4 - fewer;
  static constexpr int key_blocks = pieces > 8 ? 1 : 3 - fewer;
  // A piece of padding spreads eight rows over all banks.
  using Row = uint4[pieces + 1];
  using Tile = const Row*;

  struct Fragments {
    uint4 of_row[rows][pieces / 4];
  };

  __device__ static int row(int r) { return warp() * 16 + lane() / 4 + 8 * r; }
  __device__ static int column(int entry) { return entry / 2 * 8 + lane() % 4 * 2 + entry % 2; }

  /// A dot product may take the features in any order, so a lane has whole pieces. These avoid bank conflicts.
  __device__ static int piece(int i) { return pieces == 4 ? lane() % 4 : lane() % 4 * 2 + i % 2 + i / 2 * 8; }

  __device__ static float row_sum(float x) {
    x += __shfl_xor_sync(whole_warp, x, 1);
    return x + __shfl_xor_sync(whole_warp, x, 2);
  }
  __device__ static float row_max(float x) {
    x = ::fmaxf(x, __shfl_xor_sync(whole_warp, x, 1));
    return ::fmaxf(x, __shfl_xor_sync(whole_warp, x, 2));
  }

  __device__ static Word row_bits(Word x) {
    x <<= column(0);
    x |= __shfl_xor_sync(whole_warp, x, 1);
    return x | __shfl_xor_sync(whole_warp, x, 2);
  }

  __device__ static Fragments hold(const Rows& own) {
    Fragments held;
#pragma unroll
    for (int i = 0; i < rows * pieces / 4; ++i) {
      const auto* from = reinterpret_cast<const uint4*>(own.data + row(i % 2) * own.stride);
      held.of_row[i % 2][i / 2] = row(i % 2) < own.count ? as_operands<T>(from[piece(i / 2)]) : uint4{};
    }
    return held;
  }

  __device__ static Tile fetch(int slot, const Rows& tile) {
    __shared__ Row slots[4][tile_rows];
    return start_filling(slots[slot], tile);
  }
  __device__ static void arrive() { finish_copies(); }

  __device__ static Tile stage(const Rows& tile) {
    __shared__ Row staged[tile_rows];
    __syncthreads();
    start_filling(staged, tile), finish_copies();
    __syncthreads();
    return staged;
  }

  __device__ static void products(const Fragments& own, Tile tile, float (&s)[rows][entries]) {
    float c[tile_rows / 8][4] = {};
#pragma unroll
    for (int i = 0; i < pieces / 4; ++i) {
      const uint4 &upper = own.of_row[0][i], &lower = own.of_row[1][i];
#pragma unroll
      for (int n = 0; n < tile_rows / 8; ++n) {
        const uint4 b = as_operands<T>(tile[8 * n + lane() / 4][piece(i)]);
        mma<T>(c[n], {upper.x, lower.x, upper.y, lower.y}, b.x, b.y);
        mma<T>(c[n], {upper.z, lower.z, upper.w, lower.w}, b.z, b.w);
      }
    }
#pragma unroll
    for (int i = 0; i < rows * entries; ++i) s[i / 2 % 2][i / 4 * 2 + i % 2] = c[i / 4][i % 4];
  }

  __device__ static void row_dots(const Fragments& a, const Fragments& b, float (&dots)[rows]) {
    const auto values = [](const uint4& words) { return bit_cast<Stored<T, piece_size>>(words).widened(); };
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      Pack<float, piece_size> sum(0);
#pragma unroll
      for (int i = 0; i < pieces / 4; ++i) sum = sum + values(a.of_row[r][i]) * values(b.of_row[r][i]);
      dots[r] = row_sum(total_of(sum));
    }
  }

  struct Sums {
    Index first;  ///< Always 0: a block has all features.
    float c[Size / 8][4] = {};

    __device__ void scale(int r, float factor) {
#pragma unroll
      for (auto& part : c) part[2 * r] *= factor, part[2 * r + 1] *= factor;
    }

    /// A product's layout is already that of an `a` operand, so the weights need no trip through memory.
    __device__ void add(const float (&weights)[rows][entries], Tile tile) requires is_16_bit_float<T> {
      Word a[2][4];
#pragma unroll
      for (int i = 0; i < 8; ++i)
        a[i / 4][i % 4] = pair_of<T>(weights[i % 2][i / 2 * 2], weights[i % 2][i / 2 * 2 + 1]);
#pragma unroll
      for (int n = 0; n < pieces; ++n) {
        Word b[4];
        load_columns(b, &tile[lane()][n]);
        mma<T>(c[n], a[0], b[0], b[1]);
        mma<T>(c[n], a[1], b[2], b[3]);
      }
    }

    /// A sum may take the tile's rows in any order, so each lane takes those whose weights it has.
    __device__ void add(const float (&weights)[rows][entries], Tile tile) requires std::is_same_v<T, float> {
#pragma unroll
      for (int e = 0; e < entries; e += 2) {
        const Word a[4] = {to_tf32(weights[0][e]), to_tf32(weights[1][e]), to_tf32(weights[0][e + 1]),
                           to_tf32(weights[1][e + 1])};
        const float* even = reinterpret_cast<const float*>(tile[column(e)]) + lane() / 4;
        const float* odd = reinterpret_cast<const float*>(tile[column(e + 1)]) + lane() / 4;
#pragma unroll
        for (int n = 0; n < Size / 8; ++n) mma<T>(c[n], a, to_tf32(even[8 * n]), to_tf32(odd[8 * n]));
      }
    }

    __device__ void store(int r, const Slice<T>& out, float factor) const requires std::is_same_v<T, float> {
      if (row(r) >= out.count) return;
      auto* to = reinterpret_cast<float2*>(out.data + row(r) * out.stride) + lane() % 4;
#pragma unroll
      for (int n = 0; n < Size / 8; ++n) to[4 * n] = {c[n][2 * r] * factor, c[n][2 * r + 1] * factor};
    }

    __device__ void store(int r, const Slice<T>& out, float factor) const requires is_16_bit_float<T> {
      auto* to = reinterpret_cast<uint4*>(out.data + row(r) * out.stride);
#pragma unroll
      for (int n = 0; n < pieces; n += 4) {
        Word w[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) w[i] = pair_of<T>(c[n + i][2 * r] * factor, c[n + i][2 * r + 1] * factor);
        // A row's four lanes each have a word of four pieces, and each get one whole piece.
        exchange(w[0], w[1], 1), exchange(w[2], w[3], 1), exchange(w[0], w[2], 2), exchange(w[1], w[3], 2);
        if (row(r) < out.count) to[n + lane() % 4] = {w[0], w[1], w[2], w[3]};
      }
    }
  };

 private:
  __device__ static Tile start_filling(Row* to, const Rows& tile) {
    const int count = static_cast<int>(least(tile.count, tile_rows)), at = static_cast<int>(threadIdx.x % pieces);
#pragma unroll
    for (int i = 0; i < tile_rows * pieces / block_threads; ++i) {
      const int r = static_cast<int>(threadIdx.x / pieces) + i * block_threads / pieces;
      start_copy(&to[r][at], tile.data + (r < count ? r * tile.stride : 0) + piece_size * at, r < count);
    }
    return to;
  }

  /// Transposes the 2 x 2 words of two lanes that differ in `bit`.
  __device__ static void exchange(Word& first, Word& second, int bit) {
    const bool upper = (lane() & bit) != 0;
    const Word other = __shfl_xor_sync(whole_warp, upper ? first : second, bit);
    first = upper ? other : first, second = upper ? second : other;
  }
};

}  // namespace halfstep::detail::cuda
