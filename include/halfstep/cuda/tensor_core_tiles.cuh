#pragma once

#include <halfstep/cuda/general_tiles.cuh>

namespace halfstep::detail::cuda {

/// The lowest compute capability whose tensor cores have the instructions used here for T.
template <class T>
inline constexpr int tensor_core_capability = std::is_same_v<T, half> ? 75 : 80;

/// c[16, 8] += a[16, 16] b[16, 8], in the register layouts of PTX's mma.
template <class T>
__device__ inline void mma(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, half>) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  } else {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  }
#elif __CUDA_ARCH__ >= 750
  if constexpr (std::is_same_v<T, half>) {
    for (int i = 0; i < 2; ++i) {
      asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                   : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                   : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(i == 0 ? b0 : b1));
    }
  } else {
    __trap();
  }
#else
  __trap();
#endif
}

/// Reads eight columns of a tile's 32 rows as two b operands. Each lane names one row.
__device__ inline void load_columns(std::uint32_t (&b)[4], const void* row) {
#if __CUDA_ARCH__ >= 750
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
               : "r"(static_cast<std::uint32_t>(__cvta_generic_to_shared(row)))
               : "memory");
#else
  __trap();
#endif
}

/// The engine of general_tiles.cuh for 16-bit types. A warp has 16 rows, which stay in its registers; four
/// neighbouring lanes share a row.
template <class T, int Size>
struct TensorCoreTiles {
  using A = float;
  using Rows = Slice<const T>;
  using Word = std::uint32_t;
  static constexpr int rows = 2, entries = 8, own_rows = 16 * block_warps, span = Size;
  // 16 bytes of padding spread eight rows over all banks.
  static constexpr int row_words = Size / 2 + 4;
  using Tile = const Word (*)[row_words];

  struct Fragments {
    Word a[Size / 16][4];
  };

  __device__ static int row(int r) { return warp() * 16 + lane() / 4 + 8 * r; }
  __device__ static int column(int entry) { return entry / 2 * 8 + lane() % 4 * 2 + entry % 2; }

  __device__ static float row_sum(float x) {
    x += __shfl_xor_sync(whole_warp, x, 1);
    return x + __shfl_xor_sync(whole_warp, x, 2);
  }
  __device__ static float row_max(float x) {
    x = math::larger(x, __shfl_xor_sync(whole_warp, x, 1));
    return math::larger(x, __shfl_xor_sync(whole_warp, x, 2));
  }

  __device__ static Word pair(float low, float high) { return T(low).bits() | Word{T(high).bits()} << 16; }

  __device__ static Fragments hold(const Rows& own) {
    Fragments held;
#pragma unroll
    for (int i = 0; i < Size / 4; ++i) {
      const Word* words = reinterpret_cast<const Word*>(own.data + row(i % 2) * own.stride);
      held.a[i / 4][i % 4] = row(i % 2) < own.count ? words[i / 2 * 4 + lane() % 4] : 0;
    }
    return held;
  }

  template <int Slot>
  __device__ static Tile stage(const Rows& tile) {
    __shared__ __align__(16) Word staged[tile_rows][row_words];
    __syncthreads();
    for (int i = static_cast<int>(threadIdx.x); i < tile_rows * Size / 8; i += block_threads) {
      const int r = i / (Size / 8), piece = i % (Size / 8);
      reinterpret_cast<uint4*>(staged[r])[piece] =
          r < tile.count ? reinterpret_cast<const uint4*>(tile.data + r * tile.stride)[piece] : uint4{};
    }
    __syncthreads();
    return staged;
  }

  __device__ static void products(const Fragments& own, Tile tile, float (&s)[rows][entries]) {
#pragma unroll
    for (int n = 0; n < tile_rows / 8; ++n) {
      const Word* words = tile[8 * n + lane() / 4] + lane() % 4;
      float c[4] = {};
#pragma unroll
      for (int k = 0; k < Size / 16; ++k) mma<T>(c, own.a[k], words[8 * k], words[8 * k + 4]);
      s[0][2 * n] = c[0], s[0][2 * n + 1] = c[1], s[1][2 * n] = c[2], s[1][2 * n + 1] = c[3];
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
    __device__ void add(const float (&weights)[rows][entries], Tile tile) {
      Word a[2][4];
#pragma unroll
      for (int i = 0; i < 8; ++i) a[i / 4][i % 4] = pair(weights[i % 2][i / 2 * 2], weights[i % 2][i / 2 * 2 + 1]);
#pragma unroll
      for (int n = 0; n < Size / 8; ++n) {
        Word b[4];
        load_columns(b, tile[lane()] + 4 * n);
        mma<T>(c[n], a[0], b[0], b[1]);
        mma<T>(c[n], a[1], b[2], b[3]);
      }
    }

    __device__ void store(int r, const Slice<T>& out, float factor) const {
      if (row(r) >= out.count) return;
      Word* words = reinterpret_cast<Word*>(out.data + row(r) * out.stride) + lane() % 4;
#pragma unroll
      for (int n = 0; n < Size / 8; ++n) words[4 * n] = pair(c[n][2 * r] * factor, c[n][2 * r + 1] * factor);
    }
  };
};

}  // namespace halfstep::detail::cuda
