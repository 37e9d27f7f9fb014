#pragma once

#include <halfstep/cuda/column_sums.cuh>

// LayerNorm with rows in registers. A team of warps spans a row, eight columns to a thread, and has two rows at a time.
namespace halfstep::detail::cuda {

inline constexpr int norm_threads = 384, norm_rows = 2;
#if __CUDA_ARCH__ >= 800
inline constexpr int norm_blocks = 3;
#else
inline constexpr int norm_blocks = 2;  // A T4 holds only 1,024 threads.
#endif

inline dim3 norm_teams(Index width) {
  const auto team = static_cast<unsigned>(round_up(width / 8, warp_size));
  return {team, norm_threads / team};
}

/// Sums each value over a team. Two calls in a row need different `Turn`s.
template <int Turn, int N>
__device__ void sum_over_row(float (&values)[N]) {
  __shared__ float of_warps[norm_threads / warp_size][N];
  const unsigned warps = blockDim.x / warp_size, first = threadIdx.y * warps;
#pragma unroll
  for (int i = 0; i < N; ++i) {
#pragma unroll
    for (int step = warp_size / 2; step > 0; step /= 2) values[i] += __shfl_xor_sync(whole_warp, values[i], step);
    if (lane() == 0) of_warps[first + warp()][i] = values[i];
    values[i] = 0;
  }
  __syncthreads();
  for (unsigned w = first; w < first + warps; ++w) {
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] += of_warps[w][i];
  }
}

/// Where a row's dropout mask comes from. Finding that takes loads, which should not wait for the values'.
struct RowMask {
  std::uint32_t example = 0, first = 0;

  RowMask() = default;
  template <class Kernel>
  __device__ RowMask(const Kernel& k, Index row, int column) {
    if (!k.mask.active()) return;
    kernel::RowOwners owners = k.owners;
    const auto find = [&] {
      example = static_cast<std::uint32_t>(owners.example(row));
      first = static_cast<std::uint32_t>(owners.place(row) * k.width + column);
    };
    if (owners.parts == 1) {  // Which then divides by nothing.
      owners.parts = 1, find();
    } else {
      find();
    }
  }

  __device__ HALFSTEP_INLINE Eight apply(const kernel::DropoutMask& mask, const Eight& x) const {
    return mask.apply_at<float>(x, mask.key_of(example), counting_from<8>(first));
  }
};

template <class T>
__global__ void __launch_bounds__(norm_threads, norm_blocks) normalize(const kernel::LayerNorm<T> k) {
  await_inputs();
  const int column = 8 * threadIdx.x;
  const Index top = (Index{blockIdx.x} * blockDim.y + threadIdx.y) * norm_rows;
  const auto mine = [&](int r) { return column < k.width && top + r < k.rows; };
  Stored<T, 8> x[norm_rows] = {}, residual[norm_rows] = {};
  RowMask masks[norm_rows];
#pragma unroll
  for (int r = 0; r < norm_rows; ++r) {
    if (!mine(r)) continue;
    x[r] = Stored<T, 8>::read(k.x + (top + r) * k.width + column);
    if (k.residual) residual[r] = Stored<T, 8>::read(k.residual + (top + r) * k.width + column);
    masks[r] = RowMask(k, top + r, column);
  }
  Eight values[norm_rows];
  float sums[norm_rows], squares[norm_rows];
#pragma unroll
  for (int r = 0; r < norm_rows; ++r) {
    values[r] = masks[r].apply(k.mask, x[r].widened()) + residual[r].widened();
    sums[r] = k.centres ? total_of(values[r]) : 0;
  }
  if (k.centres) sum_over_row<0>(sums);
  const auto width = static_cast<float>(k.width);
#pragma unroll
  for (int r = 0; r < norm_rows; ++r) {
    values[r] = values[r] - sums[r] / width;
    squares[r] = mine(r) ? total_of(values[r] * values[r]) : 0;
  }
  if (column < k.width) {
    x[0] = Stored<T, 8>::read(k.weight + column);
    x[1] = k.bias ? Stored<T, 8>::read(k.bias + column) : Stored<T, 8>{};
  }
  sum_over_row<1>(squares);
#pragma unroll
  for (int r = 0; r < norm_rows; ++r) {
    if (!mine(r)) continue;
    const float inverse = ::rsqrtf(squares[r] / width + k.epsilon);
    const Eight unit = values[r] * inverse;
    store_pack(k.out + (top + r) * k.width + column, unit * x[0].widened() + x[1].widened());
    if (k.normalized) store_pack(k.normalized + (top + r) * k.width + column, unit);
    if (k.normalized && column == 0) k.inverse_deviation[top + r] = inverse;
  }
}

template <class T>
void execute(Backend& backend, const kernel::LayerNorm<T>& k) {
  if constexpr (std::is_same_v<Wide<T>, float>) {
    if (k.width > 0 && k.width % 8 == 0 && k.width <= 8 * norm_threads && on_16_bytes(k.x, k.residual)) {
      const dim3 teams = norm_teams(k.width);
      return start(backend, {ceil_div(k.rows, teams.y * norm_rows), teams}, normalize<T>, k);
    }
  }
  execute_body(backend, k);
}

template <class T>
__global__ void __launch_bounds__(norm_threads, sizeof(T) == 2 ? 2 : 1)
    normalize_backward(const kernel::LayerNormBackwardWithSums<T> k) {
  await_inputs();
  const int column = 8 * threadIdx.x;
  const Index together = blockDim.y * norm_rows;
  const float share = 1 / static_cast<float>(k.width);
  const auto weight = column < k.width ? Stored<T, 8>::read(k.weight + column) : Stored<T, 8>{};
  Eight of_weight(0), of_bias(0), of_input(0);
  for (Index first = blockIdx.x * together; first < k.rows; first += gridDim.x * together) {
    const Index top = first + threadIdx.y * norm_rows;
    const auto mine = [&](int r) { return column < k.width && top + r < k.rows; };
    Stored<T, 8> gradient[norm_rows] = {}, unit[norm_rows] = {};
    RowMask masks[norm_rows];
    float inverse[norm_rows], sums[2 * norm_rows];
#pragma unroll
    for (int r = 0; r < norm_rows; ++r) {
      if (!mine(r)) continue;
      gradient[r] = Stored<T, 8>::read(k.gradient + (top + r) * k.width + column);
      unit[r] = Stored<T, 8>::read(k.normalized + (top + r) * k.width + column);
      inverse[r] = k.inverse_deviation[top + r];
      masks[r] = RowMask(k, top + r, column);
    }
#pragma unroll
    for (int r = 0; r < norm_rows; ++r) {
      const Eight dy = gradient[r].widened(), g = dy * weight.widened();
      of_weight = of_weight + dy * unit[r].widened(), of_bias = of_bias + dy;
      sums[2 * r] = k.centres ? total_of(g) : 0;
      sums[2 * r + 1] = total_of(g * unit[r].widened());
    }
    __syncthreads();
    sum_over_row<0>(sums);
#pragma unroll
    for (int r = 0; r < norm_rows; ++r) {
      if (!mine(r)) continue;
      const Eight g = gradient[r].widened() * weight.widened();
      Eight result = (g - sums[2 * r] * share - unit[r].widened() * (sums[2 * r + 1] * share)) * inverse[r];
      store_pack(k.sum_gradient + (top + r) * k.width + column, result);
      if (k.dropped_gradient) {
        result = masks[r].apply(k.mask, result);
        store_pack(k.dropped_gradient + (top + r) * k.width + column, result);
      }
      of_input = of_input + result;
    }
  }
  const auto finish = [&](int which, const Eight& own) {
    const Eight sum = sum_over_teams<norm_threads>(own);
    if (threadIdx.y == 0 && column < k.width) store_pack(k.partial + (3 * blockIdx.x + which) * k.width + column, sum);
  };
  finish(0, of_weight), finish(1, of_bias), finish(2, of_input);
}

template <class T>
void execute(Backend& backend, const kernel::LayerNormBackwardWithSums<T>& k) {
  static_assert(kernel::LayerNormBackwardWithSums<T>::widest <= 8 * norm_threads);
  start(backend, {k.parts(), norm_teams(k.width)}, normalize_backward<T>, k);
}

}  // namespace halfstep::detail::cuda
