#pragma once

#include <halfstep/train/html_report.hpp>

#include <functional>
#include <map>

namespace halfstep::detail::tasks {

/// The start of a text, cut between two characters.
inline std::string excerpt(std::string_view text) {
  std::size_t end = 300;
  if (text.size() <= end) return std::string(text);
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80U) --end;
  return std::string(text.substr(0, end)) + "...";
}

/// The few examples that a model does worst on, as rows of the report.
class WorstExamples {
 public:
  using Cells = std::vector<std::string>;
  /// Called only for those that are still among the worst at the end.
  using Describe = std::function<Cells()>;

  void clear() { worst_.clear(); }

  bool would_keep(double badness) const {
    return badness > 0 && (worst_.size() < shown || badness > worst_.rbegin()->first);
  }

  void keep(double badness, Describe describe) {
    worst_.emplace(badness, std::move(describe));
    if (worst_.size() > shown) worst_.erase(std::prev(worst_.end()));
  }

  HtmlReport::Table table(Cells header) const {
    HtmlReport::Table rows{std::move(header)};
    for (const auto& [badness, describe] : worst_) rows.push_back(describe());
    return rows;
  }

 private:
  static constexpr std::size_t shown = 20;
  std::multimap<double, Describe, std::greater<>> worst_;
};

}  // namespace halfstep::detail::tasks
