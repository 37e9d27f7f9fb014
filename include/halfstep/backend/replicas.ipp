#pragma once

#include <halfstep/backend/replicas.hpp>

#include <algorithm>
#include <cstdlib>

namespace halfstep {

HALFSTEP_CORE_INLINE bool Replicas::any(bool own) const {
  if (!state_) return own;
  const auto all = state_->exchange("making a decision", std::vector<char>(own ? 1 : 0));
  return std::any_of(all.begin(), all.end(), [](const auto& vote) { return !vote.empty(); });
}

HALFSTEP_CORE_INLINE void Replicas::on_first(const std::function<void()>& work) const {
  if (!state_) return work();
  state_->on_first(work);
}

HALFSTEP_CORE_INLINE void Replicas::abort(int status) const {
  if (state_) state_->abort(status);
  std::exit(status);
}

}  // namespace halfstep
