#pragma once

#include <halfstep/host/limits.hpp>
#include <halfstep/replicas/mpi_calls.hpp>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include <unistd.h>

namespace halfstep::detail::mpi {

/// This rank's share of the cores, among the `ranks` of its machine.
inline int share_of_cores(MPI_Comm machine, int ranks) {
  double cores = static_cast<double>(available_threads()) / ranks;
#ifdef __linux__
  cpu_set_t own;
  // Unless it is told how to bind, Open MPI gives each of two ranks a single core, however many there are.
  const bool by_default = std::getenv("OMPI_MCA_orte_bound_at_launch") != nullptr &&
                          std::getenv("OMPI_MCA_hwloc_base_binding_policy") == nullptr &&
                          std::getenv("OMPI_MCA_rmaps_base_mapping_policy") == nullptr;
  if (by_default && available_threads() <= 2 && sched_getaffinity(getppid(), sizeof own, &own) == 0)
    sched_setaffinity(0, sizeof own, &own);
  if (sched_getaffinity(0, sizeof own, &own) != 0) CPU_ZERO(&own);
  std::vector<cpu_set_t> all(ranks);
  check(MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, machine),
        "compare the ranks' cores");
  if (CPU_COUNT(&own) > 0) cores = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    const auto users =
        std::count_if(all.begin(), all.end(), [cpu](const cpu_set_t& set) { return CPU_ISSET(cpu, &set); });
    if (CPU_ISSET(cpu, &own)) cores += 1 / static_cast<double>(users);
  }
  cores = std::min(cores, allowed_cores() / ranks);
#endif
  return std::max(1, static_cast<int>(cores + 1e-6));
}

}  // namespace halfstep::detail::mpi
