#pragma once

#include <halfstep/tasks/averaging.hpp>
#include <halfstep/tasks/log_sums.hpp>

namespace halfstep::detail::tasks {

inline std::vector<float> mean_of(const std::vector<Outputs>& members, std::vector<float> Outputs::*part) {
  std::vector<float> mean((members[0].*part).size());
  for (std::size_t i = 0; i < mean.size(); ++i) {
    double sum = 0;
    for (const Outputs& member : members) sum += (member.*part)[i];
    mean[i] = static_cast<float>(sum / static_cast<double>(members.size()));
  }
  return mean;
}

/// The logarithm of the mean softmax, moved to where the members' logits lie, so that it compares with theirs.
inline std::vector<float> mean_by_softmax(const std::vector<Outputs>& members, Index width) {
  std::vector<float> mean(members[0].logits.size());
  const double log_count = std::log(static_cast<double>(members.size()));
  std::vector<double> totals(members.size());
  std::vector<double> terms(members.size());
  for (Index i = 0; i < std::ssize(mean); ++i) {
    double shift = 0;
    for (std::size_t member = 0; member < members.size(); ++member) {
      const std::vector<float>& logits = members[member].logits;
      if (i % width == 0) totals[member] = log_sum_exp(std::span(logits).subspan(i, width));
      terms[member] = logits[i] - totals[member];
      shift += totals[member] / static_cast<double>(members.size());
    }
    mean[i] = static_cast<float>(log_sum_exp(terms) - log_count + shift);
  }
  return mean;
}

/// The log-odds of the mean sigmoid.
inline std::vector<float> mean_by_sigmoid(const std::vector<Outputs>& members) {
  std::vector<float> mean(members[0].logits.size());
  std::vector<double> holds(members.size());
  std::vector<double> fails(members.size());
  for (std::size_t i = 0; i < mean.size(); ++i) {
    for (std::size_t member = 0; member < members.size(); ++member) {
      holds[member] = -softplus(-members[member].logits[i]);
      fails[member] = -softplus(members[member].logits[i]);
    }
    mean[i] = static_cast<float>(log_sum_exp(holds) - log_sum_exp(fails));
  }
  return mean;
}

HALFSTEP_TASKS_INLINE Outputs average_outputs(std::vector<Outputs> members, Index width) {
  if (members.size() == 1) return std::move(members[0]);
  const Averaging kind = members[0].averaging;
  return {.logits = kind == Averaging::softmax   ? mean_by_softmax(members, width)
                    : kind == Averaging::sigmoid ? mean_by_sigmoid(members)
                                                 : mean_of(members, &Outputs::logits),
          .types = mean_of(members, &Outputs::types),
          .embeddings = mean_of(members, &Outputs::embeddings),
          .per_token = members[0].per_token,
          .averaging = kind};
}

HALFSTEP_TASKS_INLINE void normalize_rows(std::vector<float>& values, Index rows) {
  const Index width = std::ssize(values) / most(1, rows);
  for (Index row = 0; row < rows; ++row) {
    const std::span own = std::span(values).subspan(row * width, width);
    double squares = 0;
    for (const double value : own) squares += value * value;
    const double length = std::max(std::sqrt(squares), 1e-12);
    for (float& value : own) value = static_cast<float>(value / length);
  }
}

}  // namespace halfstep::detail::tasks
