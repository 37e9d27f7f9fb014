#pragma once

#include <halfstep/backend/kernels/column_sums.hpp>
#include <halfstep/cuda/tasks.cuh>

#include <bit>

namespace halfstep::detail::cuda {

/// Adds up the packs of the threads that differ only in threadIdx.y. The first of them gets the sum.
template <int MostThreads, int N>
__device__ Pack<float, N> sum_over_teams(Pack<float, N> values) {
  __shared__ float all[N][MostThreads];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < N; ++i) all[i][threadIdx.y * blockDim.x + threadIdx.x] = values.at[i];
  __syncthreads();
#pragma unroll 1
  for (unsigned team = 1; threadIdx.y == 0 && team < blockDim.y; ++team) {
#pragma unroll
    for (int i = 0; i < N; ++i) values.at[i] += all[i][team * blockDim.x + threadIdx.x];
  }
  return values;
}

inline constexpr int sum_threads = 256;

/// A warp takes 256 columns of a row, and a layer of blocks gives a row of partial sums.
template <class T, bool Gelu>
__global__ void __launch_bounds__(sum_threads) sum_columns(const kernel::ColumnSums<T> k) {
  constexpr int teams = sum_threads / warp_size, at_once = kernel::ColumnSums<T>::together / teams;
  await_inputs();
  const Index column = (Index{blockIdx.x} * warp_size + threadIdx.x) * 8;
  Eight sum(0);
  for (Index top = blockIdx.y * k.together + threadIdx.y; column < k.width && top < k.rows;
       top += gridDim.y * k.together) {
    Stored<T, 8> x[at_once], before[at_once];
#pragma unroll
    for (int r = 0; r < at_once; ++r) {
      const Index row = top + r * teams, at = (row < k.rows ? row : top) * k.width + column;
      x[r] = Stored<T, 8>::read(k.x + at);
      if constexpr (Gelu) before[r] = Stored<T, 8>::read(k.before + at);
    }
#pragma unroll
    for (int r = 0; r < at_once; ++r) {
      if (top + r * teams >= k.rows) break;
      Eight value = x[r].widened();
      if constexpr (Gelu) {
        value = value * kernel::evaluate(kernel::Function::gelu, before[r].widened(), 1.0F, 0.0F).slope;
        store_pack(k.out + (top + r * teams) * k.width + column, value);
      }
      sum = sum + value;
    }
  }
  sum = sum_over_teams<sum_threads>(sum);
  if (threadIdx.y == 0 && column < k.width) store_pack(k.partial + blockIdx.y * k.width + column, sum);
}

template <class T>
void execute(Backend& backend, const kernel::ColumnSums<T>& k) {
  start(backend, {ceil_div(k.width, 8 * warp_size), dim3(warp_size, sum_threads / warp_size), k.parts()},
        k.before ? sum_columns<T, true> : sum_columns<T, false>, k);
}

/// A layer of blocks for each job. Teams of `Team` threads share the partial sums of 4 * Team columns.
template <int Team>
__global__ void __launch_bounds__(sum_threads) finish_sums(const kernel::FinishSums all) {
  await_inputs();
  kernel::FinishSums::Job job{};
#pragma unroll
  for (int i = 0; i < kernel::FinishSums::capacity; ++i) {
    if (i == blockIdx.y) job = all.jobs[i];  // Indexing an argument would copy it to local memory.
  }
  if (Index{blockIdx.x} * Team * 4 >= job.width) return;
  const Index column = (Index{blockIdx.x} * Team + threadIdx.x) * 4;
  Pack<float, 4> sum(0);
#pragma unroll 8
  for (Index part = threadIdx.y; column < job.width && part < job.parts; part += sum_threads / Team)
    sum = sum + load_pack<4>(job.partial + part * job.stride + column);
  sum = sum_over_teams<sum_threads>(sum);
  if (threadIdx.y == 0 && column < job.width)
    store_pack(job.out + column, job.accumulate ? sum + load_pack<4>(job.out + column) : sum);
}

inline void execute(Backend& backend, const kernel::FinishSums& all) {
  constexpr int team = 16;
  Index widest = 0;
  for (const auto& job : all.jobs) widest = most(widest, job.width);
  start(backend, {ceil_div(widest, 4 * team), dim3(team, sum_threads / team), all.count}, finish_sums<team>, all);
}

}  // namespace halfstep::detail::cuda
