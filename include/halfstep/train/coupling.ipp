#pragma once

#include <halfstep/optim/rehearsal.hpp>
#include <halfstep/train/coupling.hpp>
#include <halfstep/train/tracing.hpp>

#include <cmath>
#include <cstring>

namespace halfstep::detail {
namespace coupling {

/// What a loss records for a batch of copies of one example.
struct Outline {
  struct Step {
    const char* op;
    Index size;
    Index input_size;  ///< Of all inputs that need a gradient.
  };
  std::vector<Step> steps;
  std::vector<double> weights;  ///< Of its terms.
};

[[gnu::cold]] HALFSTEP_CORE_INLINE Outline outline_of(Runtime& runtime, const Feed& feed, Index row, Index copies) {
  const Tracing tracing(runtime, false);
  const AnyLoss loss = feed.of_rows()(std::vector<Index>(copies, row));
  Outline outline;
  for (const auto& [order, node] : tape_of(loss)) {
    Index input_size = 0;
    for (const auto& input : node->inputs) input_size += input ? input->size : 0;
    outline.steps.push_back({.op = node->op, .size = node->size, .input_size = input_size});
  }
  for (const LossTerm& term : Access::state(loss).terms) outline.weights.push_back(term.weight);
  return outline;
}

HALFSTEP_CORE_INLINE bool nearly_equal(double a, double b) { return std::abs(a - b) <= 1e-9 * std::abs(a); }

/// If examples do not meet, twice as many of them double each tensor that depends on them, and leave the others alone.
[[gnu::cold]] HALFSTEP_CORE_INLINE std::string compare_sizes(const Outline& small, const Outline& doubled) {
  // A loop over the examples records more ops for more of them, which cannot be matched up.
  if (small.steps.size() != doubled.steps.size()) return "";
  for (std::size_t i = small.steps.size(); i-- > 0;) {
    const Outline::Step &before = small.steps[i], &after = doubled.steps[i];
    if (std::strcmp(before.op, after.op) != 0) return "";
    if (after.size > 2 * before.size) return message("its ", after.op, " relates the examples to each other");
    if (before.size > 0 && after.size == before.size && after.input_size != before.input_size)
      return message("its ", after.op, " combines the examples");
  }
  return "";
}

/// The step divides all terms by one total weight, which is right only if they keep their proportions. A term that does
/// not grow with the batch, such as a penalty on the weights, is the same in every part, unless it gives that total.
[[gnu::cold]] HALFSTEP_CORE_INLINE std::string compare_terms(Runtime& runtime, const Feed& feed, const Outline& small,
                                                             const Outline& doubled) {
  constexpr Index samples = 8;
  const char* const differs = "its terms count their items in proportions that differ between examples";
  if (small.weights.size() != doubled.weights.size()) return "";
  for (Index i = 0; i < least(samples, feed.size) && small.weights.size() > 1; ++i) {
    const Outline other = outline_of(runtime, feed, i * (feed.size / least(samples, feed.size)), 4);
    if (other.weights.size() != small.weights.size()) return differs;
    for (std::size_t term = 1; term < small.weights.size(); ++term) {
      const bool is_fixed = other.weights[term] == small.weights[term] && doubled.weights[term] == small.weights[term];
      if (!is_fixed && !nearly_equal(other.weights[term] * small.weights[0], small.weights[term] * other.weights[0]))
        return differs;
    }
  }
  return "";
}

}  // namespace coupling

[[gnu::cold]] HALFSTEP_CORE_INLINE std::string coupling_in_shapes(Runtime& runtime, const Feed& feed) {
  const coupling::Outline two = coupling::outline_of(runtime, feed, 0, 2),
                          four = coupling::outline_of(runtime, feed, 0, 4);
  const std::string evidence = coupling::compare_sizes(two, four);
  return evidence.empty() ? coupling::compare_terms(runtime, feed, two, four) : evidence;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE std::string coupling_in_values(const AnyContext& context, const Feed& feed,
                                                                  int digits) {
  struct Part {
    double sum, weight;
  };
  Runtime& runtime = runtime_of(context);
  const Alone alone(runtime);
  const Rehearsal rehearsal(runtime);
  const ModeScope mode = context.evaluation();
  const auto part = [&](const std::vector<Index>& rows) {
    const AnyLoss loss = feed.of_rows()(rows);
    return Part{loss.value() * loss.weight(), loss.weight()};
  };
  const Index last = feed.size - 1;
  const Part together = part({0, last}), first = part({0}), second = part({last});
  // A loss that draws random numbers on the host cannot be compared with itself.
  if (together.weight == 0 || first.weight + second.weight == 0 || part({0, last}).sum != together.sum) return "";
  const double whole = together.sum / together.weight,
               apart = (first.sum + second.sum) / (first.weight + second.weight);
  // Products of other sizes round otherwise, and a GPU's fp32 may be tf32, with 11 digits.
  const double tolerance = std::ldexp(8, -std::min(digits, 11)) * (1 + std::abs(whole));
  if (!(std::abs(whole - apart) > tolerance)) return "";
  return message("it is ", whole, " for two examples together, but ", apart, " for them apart");
}

}  // namespace halfstep::detail
