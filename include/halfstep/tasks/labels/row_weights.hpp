#pragma once

#include <halfstep/tasks/fingerprint.hpp>
#include <halfstep/tasks/labels/label_text.hpp>

#include <bit>

namespace halfstep::detail::tasks {

inline float weight_in(const std::string& cell) {
  const std::optional<float> weight = as_number(trimmed(cell));
  if (!weight || !(*weight >= 0)) fail("a weight must be a number that is not negative, not '", cell, "'");
  return *weight;
}

/// Finds what gives the training examples' weights a mean of 1, so that the usual learning rate still suits.
class WeightSurvey {
 public:
  explicit WeightSurvey(std::string column) : column_(std::move(column)) {}

  void add(std::optional<float> weight, const std::string& place) {
    if (!weight) fail(place, ": there is no \"", column_, "\" for --weight-column");
    sum_ += *weight;
    ++count_;
    fingerprint_.add(std::bit_cast<std::int32_t>(*weight));
  }

  double factor() const {
    require(sum_ > 0, "every weight in \"", column_, "\" is 0");
    return count_ / sum_;
  }

  std::string fingerprint() const { return fingerprint_.text(); }

 private:
  std::string column_;
  double sum_ = 0;
  double count_ = 0;
  Fingerprint fingerprint_;
};

}  // namespace halfstep::detail::tasks
