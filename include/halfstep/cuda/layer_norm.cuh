#pragma once

#include <halfstep/cuda/column_sums.cuh>

// LayerNorm with rows in registers. A team of as few warps as can be spans a row, and each thread has `Packs` times
// eight of its columns. Memory is so fast that instructions count, and a row's sums and its mask's key then cost each
// value few of them.
namespace halfstep::detail::cuda {

template <int Packs>
inline constexpr int norm_threads = Packs == 2 ? 256 : 128;
inline constexpr Index widest_norm = 3 * 8 * norm_threads<3>;

/// Calls f<Packs>(threads) with the split of a row that leaves the fewest threads idle.
template <class F>
void with_norm_teams(Index width, const F& f) {
  const auto teams = [&](int packs, int threads) {
    const auto team = static_cast<unsigned>(round_up(ceil_div(width, 8 * packs), warp_size));
    return dim3(team, threads / team);
  };
  const dim3 of_two = teams(2, norm_threads<2>);
  const dim3 of_three = teams(3, norm_threads<3>);
  if (2 * of_two.x < 3 * of_three.x) return f.template operator()<2>(of_two);
  f.template operator()<3>(of_three);
}

/// Where a thread's packs start in a row.
__device__ inline int pack_column(int pack) { return static_cast<int>(8 * (pack * blockDim.x + threadIdx.x)); }

/// A thread's part of a row as it lies in memory. A pack past the row's end repeats the thread's first, since a load
/// that may be left out takes many more instructions.
template <class T, int Packs>
struct RowPart {
  Stored<T, 8> packs[Packs] = {};

  __device__ void read(const T* row, int width) {
    if (pack_column(0) >= width) return;
#pragma unroll
    for (int i = 0; i < Packs; ++i) packs[i] = Stored<T, 8>::read(row + pack_column(pack_column(i) < width ? i : 0));
  }
  __device__ Eight operator[](int i) const { return packs[i].widened(); }
};

template <class T, int Packs>
__device__ HALFSTEP_INLINE void write_part(T* row, const Eight (&values)[Packs], int width) {
#pragma unroll
  for (int i = 0; i < Packs; ++i) {
    if (pack_column(i) < width) store_pack(row + pack_column(i), values[i]);
  }
}

/// Sums each value over a team. Two calls in a row need different turns.
template <int N>
__device__ Pack<float, N> sum_over_row(Pack<float, N> values, int turn) {
#pragma unroll
  for (int step = warp_size / 2; step > 0; step /= 2)
    values = values + per_element([&](float value) { return __shfl_xor_sync(whole_warp, value, step); }, values);
  if (blockDim.x == warp_size) return values;
  __shared__ Pack<float, N> of_warps[2][norm_threads<2> / warp_size];
  const unsigned warps = blockDim.x / warp_size;
  Pack<float, N>* const of_team = of_warps[turn] + threadIdx.y * warps;
  if (lane() == 0) of_team[warp()] = values;
  __syncthreads();
  values = of_team[0];
#pragma unroll 1
  for (unsigned w = 1; w < warps; ++w) values = values + of_team[w];
  return values;
}

/// What decides a row's dropout mask. Finding it takes loads, which should not wait for the values'.
class RowMask {
 public:
  RowMask() = default;
  template <class Kernel>
  __device__ RowMask(const Kernel& k, Index row) {
    if (!k.mask.active()) return;
    kernel::RowOwners owners = k.owners;
    const auto find = [&] {
      example_ = static_cast<std::uint32_t>(owners.example(row));
      place_ = static_cast<std::uint32_t>(owners.place(row));
    };
    if (owners.parts == 1) {
      owners.parts = 1;  // The compiler then divides by nothing.
      find();
    } else {
      find();
    }
  }

  template <class Kernel, int Packs>
  __device__ HALFSTEP_INLINE void apply(const Kernel& k, Eight (&values)[Packs]) const {
    if (!k.mask.active()) return;
    const RandomKey key = k.mask.key_of(example_);
    const std::uint32_t first = place_ * static_cast<std::uint32_t>(k.width);
#pragma unroll
    for (int i = 0; i < Packs; ++i)
      values[i] = k.mask.template apply_at<float>(values[i], key, counting_from<8>(first + pack_column(i)));
  }

 private:
  std::uint32_t example_ = 0, place_ = 0;
};

template <class T, int Packs>
__global__ void __launch_bounds__(norm_threads<Packs>) normalize(const kernel::LayerNorm<T> k) {
  using Sum = Pack<float, 1>;
  await_inputs();
  const Index wanted = Index{blockIdx.x} * blockDim.y + threadIdx.y;
  const Index row = least(wanted, k.rows - 1);
  const Index at = row * k.width;
  const auto width = static_cast<int>(k.width);
  RowPart<T, Packs> x, residual;
  x.read(k.x + at, width);
  if (k.residual) residual.read(k.residual + at, width);
  const RowMask mask(k, row);

  Eight values[Packs];
#pragma unroll
  for (int i = 0; i < Packs; ++i) values[i] = x[i];
  mask.apply(k, values);
  Sum sum(0), squares(0);
#pragma unroll
  for (int i = 0; i < Packs; ++i) {
    values[i] = values[i] + residual[i];
    if (pack_column(i) < width) sum = sum + total_of(values[i]);
  }
  RowPart<T, Packs> weight, bias;
  weight.read(k.weight, width);
  if (k.bias) bias.read(k.bias, width);
  const auto count = static_cast<float>(k.width);
  const float mean = k.centres ? sum_over_row(sum, 0).at[0] / count : 0;
#pragma unroll
  for (int i = 0; i < Packs; ++i) {
    values[i] = values[i] - mean;
    if (pack_column(i) < width) squares = squares + total_of(values[i] * values[i]);
  }
  const float inverse = ::rsqrtf(sum_over_row(squares, 1).at[0] / count + k.epsilon);
  if (row != wanted) return;
#pragma unroll
  for (int i = 0; i < Packs; ++i) values[i] = values[i] * inverse;
  if (k.normalized) write_part(k.normalized + at, values, width);
  if (k.normalized && threadIdx.x == 0) k.inverse_deviation[row] = inverse;
#pragma unroll
  for (int i = 0; i < Packs; ++i) values[i] = values[i] * weight[i] + bias[i];
  write_part(k.out + at, values, width);
}

template <class T>
void execute(Backend& backend, const kernel::LayerNorm<T>& k) {
  if constexpr (std::is_same_v<Wide<T>, float>) {
    if (k.width > 0 && k.width % 8 == 0 && k.width <= widest_norm && on_16_bytes(k.x, k.residual)) {
      return with_norm_teams(k.width, [&]<int Packs>(dim3 teams) {
        start(backend, {ceil_div(k.rows, teams.y), teams}, normalize<T, Packs>, k);
      });
    }
  }
  execute_body(backend, k);
}

/// All that the backward pass reads of a row.
template <class T, int Packs>
struct SavedRow {
  RowPart<T, Packs> gradient, unit;
  RowMask mask;
  float inverse = 0;

  SavedRow() = default;
  __device__ SavedRow(const kernel::LayerNormBackward<T>& k, Index row)
      : mask(k, row), inverse(k.inverse_deviation[row]) {
    gradient.read(k.gradient + row * k.width, static_cast<int>(k.width));
    unit.read(k.normalized + row * k.width, static_cast<int>(k.width));
  }
};

/// The columns' sums leave room for few warps, so each reads its next row while it works on one.
template <class T, int Packs>
__global__ void __launch_bounds__(norm_threads<Packs>, sizeof(T) == 2 ? 2 : 1)
    normalize_backward(const kernel::LayerNormBackwardWithSums<T> k) {
  await_inputs();
  const auto width = static_cast<int>(k.width);
  const float share = 1 / static_cast<float>(width);
  const Index step = gridDim.x * blockDim.y;
  RowPart<T, Packs> weight;
  weight.read(k.weight, width);
  Eight of_weight[Packs], of_bias[Packs], of_input[Packs];
#pragma unroll
  for (int i = 0; i < Packs; ++i) of_weight[i] = of_bias[i] = of_input[i] = Eight(0);

  SavedRow<T, Packs> next;
  if (const Index row = blockIdx.x * blockDim.y + threadIdx.y; row < k.rows) next = SavedRow<T, Packs>(k, row);
  int turn = 0;
  for (Index top = blockIdx.x * blockDim.y; top < k.rows; top += step) {
    const Index row = top + threadIdx.y;
    const SavedRow<T, Packs> saved = next;
    if (row + step < k.rows) next = SavedRow<T, Packs>(k, row + step);
    Eight values[Packs];
    Pack<float, 2> sums(0);
#pragma unroll
    for (int i = 0; i < Packs; ++i) {
      values[i] = saved.gradient[i] * weight[i];
      if (pack_column(i) >= width) continue;
      sums.at[0] += total_of(values[i]);
      sums.at[1] += total_of(values[i] * saved.unit[i]);
    }
    turn ^= 1;
    sums = sum_over_row(sums, turn) * share;
    if (row >= k.rows) continue;
    const float level = k.centres ? sums.at[0] : 0;
#pragma unroll
    for (int i = 0; i < Packs; ++i) {
      of_weight[i] = of_weight[i] + saved.gradient[i] * saved.unit[i];
      of_bias[i] = of_bias[i] + saved.gradient[i];
      values[i] = (values[i] - level - saved.unit[i] * sums.at[1]) * saved.inverse;
    }
    write_part(k.sum_gradient + row * width, values, width);
    if (k.dropped_gradient) {
      saved.mask.apply(k, values);
      write_part(k.dropped_gradient + row * width, values, width);
    }
#pragma unroll
    for (int i = 0; i < Packs; ++i) of_input[i] = of_input[i] + values[i];
  }

  const auto finish = [&](int which, const Eight(&own)[Packs]) {
#pragma unroll
    for (int i = 0; i < Packs; ++i) {
      const Eight sum = sum_over_teams<norm_threads<Packs>>(own[i]);
      if (threadIdx.y == 0 && pack_column(i) < width)
        store_pack(k.partial + (3 * blockIdx.x + which) * k.width + pack_column(i), sum);
    }
  };
  finish(0, of_weight);
  finish(1, of_bias);
  finish(2, of_input);
}

template <class T>
void execute(Backend& backend, const kernel::LayerNormBackwardWithSums<T>& k) {
  static_assert(kernel::LayerNormBackwardWithSums<T>::widest <= widest_norm);
  with_norm_teams(k.width, [&]<int Packs>(dim3 teams) {
    start(backend, {k.parts(), teams}, normalize_backward<T, Packs>, k);
  });
}

}  // namespace halfstep::detail::cuda
