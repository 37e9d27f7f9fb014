#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "flags.hpp"
#include "report.hpp"

#ifdef HALFSTEP_WITH_MPI
#include <halfstep/mpi.hpp>
#endif
#ifdef HALFSTEP_WITH_NCCL
#include <halfstep/nccl.hpp>
#endif

// Running under mpirun.
namespace examples {

/// Returns no replicas unless a launcher has started this process.
inline hs::Replicas join_ranks([[maybe_unused]] const SharedFlags& flags) {
  if (launched_rank() < 0) return {};
#ifdef HALFSTEP_WITH_MPI
  hs::Replicas all = hs::mpi_replicas({.shard = flags.shard,
                                       .bf16_gradients = flags.bf16_gradients,
                                       .shared_batch_norm = !flags.local_batch_norm,
                                       .timeout_seconds = flags.rank_timeout});
  if (all.rank() != launched_rank())
    throw hs::Error("this program was started by the launcher of another MPI than it was built with");
#ifdef HALFSTEP_WITH_NCCL
  all = hs::with_nccl(all);
#else
  if (flags.device == "cuda") throw hs::Error("--device cuda under mpirun needs a build with CUDA and NCCL");
#endif
  return all;
#else
  if (launched_rank() == 0) return {};
  throw hs::Error(
      "this program was built without MPI, so its ranks would each train alone; configure it with -DHALFSTEP_MPI=ON");
#endif
}

/// What --scale-with-ranks multiplies the learning rate by.
inline double rate_scale(const SharedFlags& flags) {
  const double ranks = replicas.size();
  return flags.scale_with_ranks == "linear" ? ranks : flags.scale_with_ranks == "sqrt" ? std::sqrt(ranks) : 1;
}

}  // namespace examples
