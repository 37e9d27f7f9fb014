#pragma once

#include <halfstep/cuda/launch.cuh>

namespace halfstep::detail::cuda {

/// A layer of blocks for each job, in pieces of the size of Piece.
template <class Piece>
__global__ void __launch_bounds__(block_threads) move_bytes(const kernel::Transfers all) {
  await_inputs();
  kernel::Transfers::Job job{};
#pragma unroll
  for (int i = 0; i < kernel::Transfers::capacity; ++i) {
    if (i == blockIdx.y) job = all.jobs[i];  // Indexing an argument would copy it to local memory.
  }
  const bool aligned = (bit_cast<std::uintptr_t>(job.to) | bit_cast<std::uintptr_t>(job.from)) % sizeof(Piece) == 0;
  const Index pieces = aligned ? job.bytes / Index{sizeof(Piece)} : 0;
  const Index first = Index{blockIdx.x} * block_threads + threadIdx.x, step = Index{gridDim.x} * block_threads;
  for (Index i = first; i < pieces; i += step)
    reinterpret_cast<Piece*>(job.to)[i] = job.from ? reinterpret_cast<const Piece*>(job.from)[i] : Piece{};
  for (Index i = pieces * sizeof(Piece) + first; i < job.bytes; i += step) job.to[i] = job.from ? job.from[i] : 0;
}

inline void execute(Backend& backend, const kernel::Transfers& all) {
  Index longest = 0;
  for (const auto& job : all.jobs) longest = most(longest, job.bytes);
  const Index blocks = least(ceil_div(longest, block_threads * sizeof(uint4)), 1024);
  start(backend, {.blocks = blocks, .layers = all.count}, move_bytes<uint4>, all);
}

}  // namespace halfstep::detail::cuda
