#pragma once

#include <halfstep/cuda/column_sums.cuh>

namespace halfstep::detail::cuda {

/// A thread has eight columns of one id's row, and the teams of a block share that id's uses.
template <class T, class Out>
__global__ void __launch_bounds__(sum_threads) scatter_rows(const kernel::Scatter<T, Out> k) {
  constexpr int at_once = 8;
  await_inputs();
  const auto packs = static_cast<std::uint32_t>(k.inner / 8), item = blockIdx.x * blockDim.x + threadIdx.x;
  const Index group = item / packs, column = item % packs * 8;
  const int first = group < k.groups ? k.starts[group] : 0, last = group < k.groups ? k.starts[group + 1] : 0;
  const int teams = static_cast<int>(blockDim.y);
  Eight sum(0);
  for (int use = first + static_cast<int>(threadIdx.y); use < last; use += at_once * teams) {
    Stored<T, 8> rows[at_once] = {};
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      if (use + i * teams < last)
        rows[i] = Stored<T, 8>::read(k.gradient + k.order[use + i * teams] * k.inner + column);
    }
#pragma unroll
    for (const auto& row : rows) sum = sum + row.widened();
  }
  if (teams > 1) sum = sum_over_teams<sum_threads>(sum);
  if (threadIdx.y > 0 || first == last) return;
  Out* const row = k.table + k.ids[k.order[first]] * k.inner + column;
  store_pack(row, load_pack<8>(row) + sum);
}

template <class T, class Out>
void execute(Backend& backend, const kernel::Scatter<T, Out>& k) {
  if constexpr (std::is_same_v<Wide<T>, float>) {
    const Index items = k.groups * k.inner / 8;
    if (k.outer == 1 && k.inner % 8 == 0 && items < Index{1} << 31 && on_16_bytes(k.gradient, k.table)) {
      // A table of token types has one or two rows, which every token uses.
      const Index uses = ceil_div(k.count, most(1, k.groups)), teams = uses > 512 ? 64 : uses > 32 ? 8 : 1;
      const dim3 threads(static_cast<unsigned>(sum_threads / teams), static_cast<unsigned>(teams));
      return start(backend, {ceil_div(items, threads.x), threads}, scatter_rows<T, Out>, k);
    }
  }
  execute_body(backend, k);
}

}  // namespace halfstep::detail::cuda
