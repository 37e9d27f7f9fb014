#pragma once

#include <halfstep/train/callbacks.hpp>

#include <map>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE bool Callbacks::end_run() const {
  for (const Callback& callback : all_) {
    if (callback.finished != nullptr && callback.finished(callback.object)) return true;
  }
  return false;
}

HALFSTEP_CORE_INLINE Index Callbacks::host_bytes() const {
  Index sum = 0;
  for (const Callback& callback : all_) sum += callback.host_bytes(callback.object);
  return sum;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void Callbacks::visit_state(const State& state) const {
  std::map<std::string, std::string> listed;  // Each name, as often as it has come so far.
  for (std::size_t i = 0; i < all_.size(); ++i) {
    const Callback& callback = all_[i];
    if (callback.visit_state == nullptr) continue;
    int number = 0;
    for (std::size_t earlier = 0; earlier < i; ++earlier)
      number += all_[earlier].visit_state != nullptr && all_[earlier].state_name == callback.state_name ? 1 : 0;
    State own = state.part(message("callbacks.", callback.state_name, ".", number));
    callback.visit_state(callback.object, own);
    listed[callback.state_name] += message(number > 0 ? ", " : "", callback.state_name);
  }
  std::string names;
  for (const auto& entry : listed) names += message(names.empty() ? "" : ", ", entry.second);
  StateOf{state}.circumstance("callbacks", names.empty() ? "none" : names);
}

HALFSTEP_CORE_INLINE void Callbacks::append(Callback callback) {
  require(keeper_ == nullptr || callback.run_keeper == nullptr, "Trainer: a run takes only one Checkpoints");
  if (callback.run_keeper != nullptr) keeper_ = callback.run_keeper;
  all_.push_back(std::move(callback));
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void visit_metrics(const State& state, Metrics& metrics) {
  auto count = std::ssize(metrics);
  state("count", count);
  metrics.resize(count);
  for (Index i = 0; i < count; ++i) {
    state(message(i, ".name"), metrics[i].first);
    state(message(i, ".value"), metrics[i].second);
  }
}

}  // namespace halfstep::detail
