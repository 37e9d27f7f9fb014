#pragma once

#include <halfstep/host/limits.hpp>
#include <halfstep/replicas/binding.hpp>
#include <halfstep/replicas/mpi_calls.hpp>

#include <algorithm>
#include <vector>

#include <unistd.h>

namespace halfstep::detail::mpi {

/// This rank's share of the cores, among the `ranks` of its machine.
inline int share_of_cores([[maybe_unused]] MPI_Comm world, MPI_Comm machine, int ranks) {
  double cores = static_cast<double>(available_threads()) / ranks;
#ifdef __linux__
  cpu_set_t own;
  // Unless it is told how to bind, Open MPI gives each of two ranks a single core, however many there are.
  int asked = sees_request_for_binding() ? 1 : 0;
  check(MPI_Allreduce(MPI_IN_PLACE, &asked, 1, MPI_INT, MPI_MAX, world), "compare the ranks' bindings");
  const bool by_default = launched_by_open_mpi() && asked == 0;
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
