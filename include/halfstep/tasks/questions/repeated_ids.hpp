#pragma once

#include <halfstep/io/spool.hpp>

#include <utility>
#include <vector>

namespace halfstep::detail::tasks::question_task {

/// Finds the ids that an earlier one equals, by their 64-bit hashes, in memory that hardly grows with their number.
class RepeatedIds {
 public:
  void add(const std::string& id) {
    const std::size_t hash = std::hash<std::string>()(id);
    hashes_.append({reinterpret_cast<const char*>(&hash), sizeof hash});
  }

  /// For each id, whether it is such a one. About `together` hashes are sorted at a time.
  std::vector<bool> find(std::size_t together = std::size_t{1} << 20) const {
    const std::size_t count = hashes_.size() / sizeof(std::size_t);
    const std::size_t parts = count / together + 1;
    std::vector<bool> repeated(count);
    std::vector<std::size_t> block;
    std::vector<std::pair<std::size_t, std::size_t>> sorted;  // Each hash with its number.
    sorted.reserve(std::min(count, together + together / 8));
    for (std::size_t part = 0; part < parts; ++part) {
      sorted.clear();
      for (std::size_t first = 0; first < count; first += block.size()) {
        block.resize(std::min<std::size_t>(count - first, 1 << 16));
        hashes_.read(first * sizeof block[0], {reinterpret_cast<char*>(block.data()), block.size() * sizeof block[0]});
        for (std::size_t i = 0; i < block.size(); ++i) {
          if (block[i] % parts == part) sorted.emplace_back(block[i], first + i);
        }
      }
      std::sort(sorted.begin(), sorted.end());
      for (std::size_t i = 1; i < sorted.size(); ++i)
        repeated[sorted[i].second] = sorted[i].first == sorted[i - 1].first;
    }
    return repeated;
  }

 private:
  Spool hashes_{Spool::small_limit};
};

}  // namespace halfstep::detail::tasks::question_task
