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

// Running under mpirun or srun.
namespace examples {

/// This process's place in the job that a launcher has started.
struct Launch {
  int rank = -1;  ///< -1 without a launcher.
  int size = 0;   ///< 0 if the launcher does not say.
  bool offers_mpi = false;

  bool has_others() const { return rank > 0 || size > 1; }
};

inline Launch find_launch() {
  struct Launcher {
    const char* rank;
    const char* size;
    bool offers_mpi;
  };
  // The innermost comes first: mpirun may run inside a step of Slurm. SLURM_NTASKS would not do for a step's size,
  // since it is also set for a batch script, which is one process.
  constexpr Launcher launchers[] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", true},
                                    {"PMI_RANK", "PMI_SIZE", true},
                                    {"PMIX_RANK", "SLURM_STEP_NUM_TASKS", true},
                                    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", false}};
  const auto number = [](const char* text) { return text ? static_cast<int>(std::strtol(text, nullptr, 10)) : 0; };
  for (const Launcher& launcher : launchers) {
    if (const char* rank = std::getenv(launcher.rank))
      return {.rank = number(rank), .size = number(std::getenv(launcher.size)), .offers_mpi = launcher.offers_mpi};
  }
  return {};
}

/// --independent empties it.
inline Launch launch = find_launch();

/// Only the first rank speaks.
inline void say(std::string_view line) {
  if (launch.rank <= 0) hs::print_line(line);
}

[[noreturn]] inline void refuse_to_train_alone(const std::string& cause, const std::string& remedy) {
  throw hs::Error(cause + ", so its ranks would each train alone; " + remedy +
                  ", or give --independent if they are separate jobs");
}

/// Returns no replicas unless a launcher has started this process.
inline hs::Replicas join_ranks(const SharedFlags& flags) {
  if (flags.independent) launch = {};
  if (launch.rank < 0) return {};
#ifdef HALFSTEP_WITH_MPI
  if (!launch.offers_mpi) {
    if (!launch.has_others()) return {};
    refuse_to_train_alone("srun has started this program without MPI", "give srun --mpi=pmix or --mpi=pmi2");
  }
  hs::Replicas all = hs::mpi_replicas(flags.replicas);
  if (all.rank() != launch.rank || (launch.size > 1 && all.size() == 1)) {
    refuse_to_train_alone("this program was started by the launcher of another MPI than it was built with",
                          "use that MPI's mpirun, or the --mpi of srun that it supports");
  }
#ifdef HALFSTEP_WITH_NCCL
  all = hs::with_nccl(all);
#else
  if (flags.device == "cuda") throw hs::Error("--device cuda under mpirun needs a build with CUDA and NCCL");
#endif
  return all;
#else
  if (!launch.has_others()) return {};
  refuse_to_train_alone("this program was built without MPI", "configure it with -DHALFSTEP_MPI=ON");
#endif
}

inline void scale_with_ranks(SharedFlags& flags, int ranks) {
  if (flags.scale_with_ranks == "none") return;
  flags.training.batch *= ranks;
  flags.training.lr_factor = flags.scale_with_ranks == "linear" ? ranks : std::sqrt(ranks);
}

}  // namespace examples
