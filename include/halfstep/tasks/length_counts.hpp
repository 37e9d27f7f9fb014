#pragma once

#include <halfstep/tasks/batch.hpp>

#include <map>

namespace halfstep::detail::tasks {

/// How many texts have each number of tokens, which is all that the memory plan needs of them.
class LengthCounts {
 public:
  void add(Index tokens) { ++counts_[tokens]; }
  Index longest() const { return counts_.empty() ? 0 : counts_.rbegin()->first; }

  /// Has the shapes of the `count` longest.
  Batch largest_batch(Index count) const {
    Batch batch;
    for (auto entry = counts_.rbegin(); entry != counts_.rend(); ++entry) {
      const Index taken = least(entry->second, count - std::ssize(batch.ids));
      batch.ids.insert(batch.ids.end(), taken, std::vector<std::int32_t>(entry->first));
    }
    batch.type_ids = batch.ids;
    return batch;
  }

 private:
  std::map<Index, Index> counts_;
};

}  // namespace halfstep::detail::tasks
