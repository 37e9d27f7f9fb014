#pragma once

#include <halfstep/numeric/random.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <vector>

namespace halfstep::detail::tasks {

/// How many examples of each stratum to hold out, by largest remainders. Each stratum keeps one to train on.
inline std::vector<Index> held_out_quotas(const std::vector<Index>& sizes, double share, const RandomKey& random) {
  const Index all = std::accumulate(sizes.begin(), sizes.end(), Index{0});
  Index missing = std::lround(share * static_cast<double>(all));
  // A rare class needs a validation example to be scored at all, unless such classes are so many that they would take
  // the place of the others.
  const bool one_of_each = std::count_if(sizes.begin(), sizes.end(), [](Index size) { return size > 1; }) <= missing;
  std::vector<Index> quotas(sizes.size());
  std::vector<std::tuple<double, std::uint64_t, std::size_t>> remainders;
  for (std::size_t stratum = 0; stratum < sizes.size(); ++stratum) {
    if (sizes[stratum] < 2) continue;
    const double due = share * static_cast<double>(sizes[stratum]);
    quotas[stratum] = most(static_cast<Index>(due), one_of_each ? 1 : 0);
    missing -= quotas[stratum];
    if (quotas[stratum] + 1 < sizes[stratum])
      remainders.emplace_back(due - static_cast<double>(quotas[stratum]), random.fork(stratum).value, stratum);
  }
  std::sort(remainders.rbegin(), remainders.rend());
  for (Index i = 0; i < least(missing, std::ssize(remainders)); ++i) ++quotas[std::get<2>(remainders[i])];
  return quotas;
}

/// Whether each example is held out. `keys` have a `group`, which stays on one side, and a `stratum`.
template <class Key>
std::vector<bool> choose_held_out(const std::vector<Key>& keys, double share, std::uint64_t seed) {
  const RandomKey random = seeded(seed, "split");
  std::vector<Index> remaining;
  std::vector<std::pair<std::uint64_t, Index>> shuffled;  // The members of a group draw the same number.
  shuffled.reserve(keys.size());
  for (const Key& key : keys) {
    if (key.stratum >= remaining.size()) remaining.resize(std::size_t{key.stratum} + 1);
    ++remaining[key.stratum];
    shuffled.emplace_back(random.fork(key.group).value, std::ssize(shuffled));
  }
  std::sort(shuffled.begin(), shuffled.end());
  const std::vector<Index> quotas = held_out_quotas(remaining, share, random);
  std::vector<Index> wanted = quotas;

  std::vector<bool> held(keys.size());
  const auto take_groups = [&](const auto& is_welcome) {
    for (auto first = shuffled.begin(), last = first; first != shuffled.end(); first = last) {
      std::map<std::uint32_t, Index> members;
      for (; last != shuffled.end() && last->first == first->first; ++last) ++members[keys[last->second].stratum];
      const auto leaves_some = [&](const auto& entry) { return entry.second < remaining[entry.first]; };
      if (held[first->second] || !std::all_of(members.begin(), members.end(), leaves_some)) continue;
      if (!is_welcome(members)) continue;
      for (auto member = first; member != last; ++member) held[member->second] = true;
      for (const auto& [stratum, count] : members) {
        remaining[stratum] -= count;
        wanted[stratum] -= count;
      }
    }
  };
  // A group is taken if that brings its strata nearer to their quotas.
  take_groups([&](const auto& members) {
    Index gain = 0;
    for (const auto& [stratum, count] : members) gain += std::abs(wanted[stratum]) - std::abs(wanted[stratum] - count);
    return gain > 0;
  });
  // Where every group is far larger than a quota, the stratum still gets one.
  take_groups([&](const auto& members) {
    const auto has_none = [&](const auto& entry) {
      return quotas[entry.first] > 0 && wanted[entry.first] == quotas[entry.first];
    };
    return std::any_of(members.begin(), members.end(), has_none);
  });
  return held;
}

}  // namespace halfstep::detail::tasks
