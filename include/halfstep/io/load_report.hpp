#pragma once

#include <string>
#include <vector>

namespace halfstep {

/// Where a model and the file that it was loaded from differ. The log has the same.
struct LoadReport {
  /// Parameters that the file did not supply, which got new values.
  std::vector<std::string> fresh{};
  /// Tensors in the file that the model has no use for.
  std::vector<std::string> unused{};
};

}  // namespace halfstep
