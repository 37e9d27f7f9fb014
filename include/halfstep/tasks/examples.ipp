#pragma once

#include <halfstep/tasks/examples.hpp>
#include <halfstep/tasks/stratified_split.hpp>

namespace halfstep::detail::tasks {

HALFSTEP_TASKS_INLINE std::pair<Selection, Selection> hold_out(const Selection& all, double share, std::uint64_t seed) {
  require(share > 0 && share < 1, "split: the share to hold out must be above 0 and below 1, but is ", share);
  require(all.size() > 0 && all.source->labelled, "split: needs labelled examples, from a task's read()");
  const std::vector<bool> held = choose_held_out(all.source->split_keys(all), share, seed);
  Partition rows;
  rows.train.reserve(std::count(held.begin(), held.end(), false));
  for (Index row = 0; row < all.size(); ++row) (held[row] ? rows.valid : rows.train).push_back(all[row]);
  require(!rows.train.empty() && !rows.valid.empty(), "--valid-fraction ", share, " leaves none of ", all.size(),
          " examples on one side. Copies of an example stay together, and each class keeps one to train on");

  std::pair sides(all.with(std::move(rows.train)), all.with(std::move(rows.valid)));
  if (!all.rows) {
    sides.first.split = Selection::Split{.share = share, .seed = seed, .held_out = false};
    sides.second.split = Selection::Split{.share = share, .seed = seed, .held_out = true};
  }
  return sides;
}

}  // namespace halfstep::detail::tasks
