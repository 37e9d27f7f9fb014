#pragma once

#include <algorithm>
#include <vector>

namespace halfstep::detail::tasks::question_task {

struct BestThreshold {
  double metric;
  double null_threshold;  ///< Halfway between two scores, so that rounding it changes nothing.
};

/// Gives the answers one by one, from the highest `score` down. `give(item)` returns the metric so far.
template <class Item, class Give>
BestThreshold best_threshold(std::vector<Item> items, double with_no_answers, Give give) {
  std::stable_sort(items.begin(), items.end(), [](const Item& a, const Item& b) { return a.score > b.score; });
  BestThreshold best{with_no_answers, -items.front().score - 1};
  for (std::size_t i = 0; i < items.size(); ++i) {
    const double metric = give(items[i]), next = i + 1 < items.size() ? items[i + 1].score : items[i].score - 2;
    if (next < items[i].score && metric > best.metric) best = {metric, -(items[i].score + next) / 2};
  }
  return best;
}

}  // namespace halfstep::detail::tasks::question_task
