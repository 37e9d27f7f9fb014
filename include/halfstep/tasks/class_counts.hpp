#pragma once

#include <halfstep/tasks/results.hpp>

#include <map>

namespace halfstep::detail::tasks {

/// Precision, recall and F1 as scikit-learn has them: a share of nothing is 0.
class ClassCounts {
 public:
  struct Count {
    double right = 0;
    double predicted = 0;
    double wanted = 0;

    double precision() const { return predicted > 0 ? right / predicted : 0; }
    double recall() const { return wanted > 0 ? right / wanted : 0; }
    double f1() const { return right > 0 ? 2 * right / (predicted + wanted) : 0; }
  };

  void add(std::int32_t number, bool predicted, bool wanted) {
    if (!predicted && !wanted) return;
    for (Count* count : {&counts_[number], &total_}) {
      count->right += predicted && wanted ? 1 : 0;
      count->predicted += predicted ? 1 : 0;
      count->wanted += wanted ? 1 : 0;
    }
  }

  Count of(std::int32_t number) const { return counts_.contains(number) ? counts_.at(number) : Count{}; }
  const Count& total() const { return total_; }

  /// The mean over so many classes, by default those that occur or are predicted.
  double macro_f1(std::optional<Index> classes = {}) const {
    double sum = 0;
    for (const auto& [number, count] : counts_) sum += count.f1();
    return sum / static_cast<double>(most(1, classes.value_or(std::ssize(counts_))));
  }

  decltype(Evaluation::classes) by_class(const std::vector<std::string>& names) const {
    decltype(Evaluation::classes) all;
    for (const auto& [number, count] : counts_) {
      const Metrics metrics{{"precision", count.precision()}, {"recall", count.recall()}, {"f1", count.f1()}};
      all.emplace_back(names[number],
                       Evaluation::Group{.examples = static_cast<Index>(count.wanted), .metrics = metrics});
    }
    return all;
  }

 private:
  std::map<std::int32_t, Count> counts_;
  Count total_;
};

}  // namespace halfstep::detail::tasks
