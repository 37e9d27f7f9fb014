#pragma once

#include <halfstep/numeric/random.hpp>
#include <halfstep/tasks/split_key.hpp>
#include <halfstep/tensor/error.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <tuple>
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

/// Numbers the keys' rows, and puts the groups in a random order, each in one run. Returns the strata's sizes.
inline std::vector<Index> shuffle_groups(std::vector<SplitKey>& keys, const RandomKey& random) {
  require(keys.size() <= std::numeric_limits<std::uint32_t>::max(), "split: ", keys.size(),
          " examples are more than the limit of 2^32 - 1");
  std::vector<Index> sizes;
  for (std::uint32_t row = 0; row < keys.size(); ++row) {
    SplitKey& key = keys[row];
    if (key.stratum >= sizes.size()) sizes.resize(std::size_t{key.stratum} + 1);
    ++sizes[key.stratum];
    // The members of a group draw the same number, so sorting shuffles the groups.
    key.group = random.fork(key.group).value;
    key.row = row;
  }
  std::sort(keys.begin(), keys.end(),
            [](const SplitKey& a, const SplitKey& b) { return std::tie(a.group, a.row) < std::tie(b.group, b.row); });
  return sizes;
}

/// Whether each example is held out.
inline std::vector<bool> choose_held_out(std::vector<SplitKey> keys, double share, std::uint64_t seed) {
  const RandomKey random = seeded(seed, "split");
  std::vector<Index> remaining = shuffle_groups(keys, random);
  const std::vector<Index> quotas = held_out_quotas(remaining, share, random);
  std::vector<Index> wanted = quotas;

  std::vector<bool> held(keys.size());
  const auto take_groups = [&](const auto& is_welcome) {
    for (auto first = keys.begin(), last = first; first != keys.end(); first = last) {
      std::map<std::uint32_t, Index> members;
      for (; last != keys.end() && last->group == first->group; ++last) ++members[last->stratum];
      const auto leaves_some = [&](const auto& entry) { return entry.second < remaining[entry.first]; };
      if (held[first->row] || !std::all_of(members.begin(), members.end(), leaves_some)) continue;
      if (!is_welcome(members)) continue;
      for (auto member = first; member != last; ++member) held[member->row] = true;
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
