#pragma once

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include <unistd.h>

// Whether Open MPI has bound this process to cores by its own default, or because the user asked for it.
namespace halfstep::detail::mpi {

inline bool is_any_set(std::initializer_list<const char*> variables) {
  return std::any_of(variables.begin(), variables.end(), [](const char* name) { return std::getenv(name) != nullptr; });
}

/// Release 4 sets the first variable, and release 5 the second.
inline bool launched_by_open_mpi() { return is_any_set({"OMPI_MCA_orte_bound_at_launch", "PRTE_LAUNCHED"}); }

inline std::vector<std::string> parent_arguments() {
  std::ifstream file("/proc/" + std::to_string(getppid()) + "/cmdline");
  std::vector<std::string> arguments;
  for (std::string argument; std::getline(file, argument, '\0');) arguments.push_back(argument);
  return arguments;
}

inline bool asks_for_binding(const std::vector<std::string>& arguments) {
  for (std::size_t i = 1; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    if (argument.ends_with("_binding_policy") || argument.ends_with("_mapping_policy")) return true;
    if (!argument.starts_with('-')) continue;
    const std::size_t equals = argument.find('=');
    std::string option = argument.substr(0, equals);
    std::erase(option, '-');  // Release 5 takes --bind-to, -bind-to and --bindto alike.
    for (const std::string_view known : {"bindto", "cpulist", "cpuset", "rankfile", "cpusperproc", "cpusperrank"}) {
      if (option == known) return true;
    }
    if (option != "mapby") continue;
    const std::string value =
        equals != std::string::npos ? argument.substr(equals + 1) : arguments[std::min(i + 1, arguments.size() - 1)];
    // ":OVERSUBSCRIBE" only qualifies the default, whereas ":PE=4" gives each rank its cores.
    if (!value.starts_with(':') || value.find('=') != std::string::npos) return true;
  }
  return false;
}

/// Release 4 hands its options on as variables. Release 5 does not, so they are read from the launcher's command line,
/// which only the ranks on its own machine can see.
inline bool sees_request_for_binding() {
  return is_any_set({"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_rmaps_base_mapping_policy",
                     "OMPI_MCA_hwloc_base_cpu_list", "OMPI_MCA_hwloc_base_cpu_set", "OMPI_MCA_orte_rankfile",
                     "PRTE_MCA_hwloc_default_binding_policy", "PRTE_MCA_rmaps_default_mapping_policy",
                     "PRTE_MCA_hwloc_default_cpu_list"}) ||
         asks_for_binding(parent_arguments());
}

}  // namespace halfstep::detail::mpi
