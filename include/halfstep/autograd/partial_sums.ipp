#pragma once

#include <halfstep/autograd/partial_sums.hpp>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE void UnfinishedSums::make_way(Runtime& runtime, const void* parameter) {
  if (std::find(parameters_.begin(), parameters_.end(), parameter) != parameters_.end()) finish(runtime);
}

HALFSTEP_CORE_INLINE void UnfinishedSums::finish(Runtime& runtime) {
  if (all_.count > 0) launch_(runtime, std::exchange(all_, {}));
  held_.clear();
  parameters_.clear();
}

}  // namespace halfstep::detail
