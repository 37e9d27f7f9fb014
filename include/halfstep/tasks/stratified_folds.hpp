#pragma once

#include <halfstep/tasks/stratified_split.hpp>

#include <span>

namespace halfstep::detail::tasks {

/// Each example's fold, from 0. A group stays in one fold, and each stratum is spread as evenly as the groups allow.
inline std::vector<Index> choose_folds(std::vector<SplitKey> keys, Index folds, std::uint64_t seed) {
  const std::vector<Index> stratum_sizes = shuffle_groups(keys, seeded(seed, "folds"));
  std::vector<std::span<const SplitKey>> groups;
  for (std::size_t first = 0, last = 0; first < keys.size(); first = last) {
    while (last < keys.size() && keys[last].group == keys[first].group) ++last;
    groups.push_back(std::span(keys).subspan(first, last - first));
  }
  require(std::ssize(groups) >= folds, "--folds ", folds, " needs as many groups of examples, but there are ",
          groups.size(), ". Copies stay together, and so do the examples with one value of --split-by");
  // The small groups can then even out what the large ones leave.
  std::stable_sort(groups.begin(), groups.end(), [](const auto& a, const auto& b) { return a.size() > b.size(); });

  std::vector<Index> fold_of(keys.size());
  std::vector<Index> sizes(folds);
  std::vector<std::vector<Index>> taken(stratum_sizes.size(), sizes);
  for (const std::span<const SplitKey> group : groups) {
    // How much of the group's strata a fold has already, and then how much of all.
    std::vector<std::pair<double, Index>> loads(folds);
    for (Index fold = 0; fold < folds; ++fold) {
      loads[fold].second = sizes[fold];
      for (const SplitKey& key : group)
        loads[fold].first +=
            static_cast<double>(taken[key.stratum][fold]) / static_cast<double>(stratum_sizes[key.stratum]);
    }
    const Index chosen = std::min_element(loads.begin(), loads.end()) - loads.begin();
    for (const SplitKey& key : group) {
      fold_of[key.row] = chosen;
      ++taken[key.stratum][chosen];
      ++sizes[chosen];
    }
  }
  return fold_of;
}

}  // namespace halfstep::detail::tasks
