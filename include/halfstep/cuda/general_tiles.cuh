#pragma once

#include <halfstep/cuda/tasks.cuh>

// Attention's kernels multiply a block's own rows with a tile of 32 other rows, and leave the how to an engine:
//
//   own_rows, rows, entries     the block's rows; each thread has `entries` of the tile's columns in `rows` of them
//   row(r), column(e)           which those are
//   hold(slice)                 prepares the own rows
//   fetch(slot, slice)          starts to prepare a tile in one of 4 slots; it is ready after arrive() and a barrier
//   stage(slice)                prepares a tile at once, which lasts until the next call
//   products(own, tile, s)      s = own tile'
//   row_dots(own, own, dots)    the dot products of two sets of own rows
//   Sums                        [own rows, up to `span` features], to which weights times a tile are added
//   row_sum(x), row_max(x)      over the threads that share a row
//   row_bits(x)                 likewise, the union of their bits; each thread's bit 0 stands for its column(0)
namespace halfstep::detail::cuda {

inline constexpr int tile_rows = 32;

/// Consecutive rows of one head.
template <class T>
struct Slice {
  T* data;
  Index count, stride, size;

  __device__ Slice from(Index row) const { return {data + row * stride, count - row, stride, size}; }
};

/// Ordinary arithmetic, for any type and head size.
template <class T>
struct GeneralTiles {
  using A = Wide<T>;
  using Rows = Slice<const T>;
  static constexpr int rows = 4, entries = 1, own_rows = rows * block_warps, span = 2 * warp_size;
  static constexpr int forward_blocks = 1, query_blocks = 1, key_blocks = 1;

  __device__ static int row(int r) { return warp() * rows + r; }
  __device__ static int column(int /*entry*/) { return lane(); }
  __device__ static A row_sum(A x) { return Lanes<A>::sum(x); }
  __device__ static A row_max(A x) { return Lanes<A>::max(x); }
  __device__ static std::uint32_t row_bits(std::uint32_t x) { return __ballot_sync(whole_warp, x != 0); }
  __device__ static Rows hold(const Rows& own) { return own; }
  __device__ static Rows fetch(int /*slot*/, const Rows& tile) { return tile; }
  __device__ static void arrive() {}
  __device__ static Rows stage(const Rows& tile) { return tile; }

  __device__ static void row_dots(const Rows& a, const Rows& b, A (&dots)[rows]) {
    for (int r = 0; r < rows; ++r) {
      const Index at = row(r) * a.stride;
      A sum = 0;
      for (Index i = 0; row(r) < a.count && i < a.size; i += warp_size)
        sum += Lanes<A>::load(a.data + at + i, a.size - i) * Lanes<A>::load(b.data + at + i, a.size - i);
      dots[r] = row_sum(sum);
    }
  }

  __device__ static void products(const Rows& own, const Rows& tile, A (&s)[rows][entries]) {
    // The odd width puts a column's elements in different banks.
    __shared__ A mine[own_rows][warp_size], theirs[tile_rows][warp_size + 1];
    for (auto& sum : s) sum[0] = 0;
    for (Index first = 0; first < own.size; first += warp_size) {
      const auto piece = [&](const Rows& x, int i) {
        return i < x.count ? Lanes<A>::load(x.data + i * x.stride + first, x.size - first) : A(0);
      };
      __syncthreads();
      for (int i = warp(); i < tile_rows; i += block_warps) theirs[i][lane()] = piece(tile, i);
      for (int r = 0; r < rows; ++r) mine[row(r)][lane()] = piece(own, row(r));
      __syncthreads();
#pragma unroll 4
      for (int d = 0; d < least(warp_size, own.size - first); ++d) {
        for (int r = 0; r < rows; ++r) s[r][0] += mine[row(r)][d] * theirs[lane()][d];
      }
    }
  }

  struct Sums {
    Index first;  ///< The first feature.
    A values[rows][2] = {};

    __device__ void scale(int r, A factor) { values[r][0] *= factor, values[r][1] *= factor; }

    __device__ void add(const A (&weights)[rows][entries], const Rows& tile) {
      for (int j = 0; j < least(tile_rows, tile.count); ++j) {
        const T* from = tile.data + j * tile.stride + first;
        const A low = Lanes<A>::load(from, tile.size - first),
                high = Lanes<A>::load(from + warp_size, tile.size - first - warp_size);
        for (int r = 0; r < rows; ++r) {
          const A weight = __shfl_sync(whole_warp, weights[r][0], j);
          values[r][0] += weight * low;
          values[r][1] += weight * high;
        }
      }
    }

    __device__ void store(int r, const Slice<T>& out, A factor) const {
      if (row(r) >= out.count) return;
      for (int i = 0; i < 2; ++i) {
        const Index at = first + i * warp_size;
        Lanes<A>::store(out.data + row(r) * out.stride + at, values[r][i] * factor, out.size - at);
      }
    }
  };
};

}  // namespace halfstep::detail::cuda
