#pragma once

#include <halfstep/tasks.hpp>

#include <cmath>
#include <cstdlib>

#include "flags.hpp"

#ifdef HALFSTEP_WITH_MPI
#include <halfstep/mpi.hpp>
#endif
#ifdef HALFSTEP_WITH_NCCL
#include <halfstep/nccl.hpp>
#endif

// Running under mpirun.
namespace examples {

/// The rank that a launcher has given this process, or -1.
inline int launched_rank() {
#ifdef HALFSTEP_WITH_MPI
  const auto names = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"};
#else
  const auto names = {"OMPI_COMM_WORLD_RANK"};  // Slurm sets the others for tasks that have nothing in common too.
#endif
  for (const char* name : names) {
    if (const char* rank = std::getenv(name)) return static_cast<int>(std::strtol(rank, nullptr, 10));
  }
  return -1;
}

/// Only the first rank speaks.
inline void say(std::string_view line) {
  if (launched_rank() <= 0) hs::print_line(line);
}

/// Returns no replicas unless a launcher has started this process.
inline hs::Replicas join_ranks([[maybe_unused]] const SharedFlags& flags) {
  if (launched_rank() < 0) return {};
#ifdef HALFSTEP_WITH_MPI
  hs::Replicas all = hs::mpi_replicas(flags.replicas);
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

inline void scale_with_ranks(SharedFlags& flags, int ranks) {
  if (flags.scale_with_ranks == "none") return;
  flags.training.batch *= ranks;
  flags.training.lr_factor = flags.scale_with_ranks == "linear" ? ranks : std::sqrt(ranks);
}

}  // namespace examples
