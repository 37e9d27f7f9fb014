#pragma once

#include <halfstep/numeric/config.hpp>

#include <cmath>
#include <span>
#include <vector>

namespace halfstep::detail {

/// How the classes have been spread over the steps of a run, which only the loss function sees.
class LabelMix {
 public:
  /// Of a model with several heads, only the one that comes first counts. A negative label is ignored.
  void add(std::uint64_t step, std::span<const std::int32_t> labels, Index classes) {
    if (counts_.empty()) counts_.resize(classes);
    if (std::ssize(counts_) != classes) return;
    for (const std::int32_t label : labels) {
      if (label < 0) continue;
      if (batches == 0 || step != step_) step_ = step, first_ = label, ++batches, mixed_ = false;
      if (label != first_ && !mixed_) mixed_ = true, ++mixed_batches_;
      ++counts_[label], ++labels_;
    }
  }

  double one_class_share() const {
    return batches > 0 ? 1 - static_cast<double>(mixed_batches_) / static_cast<double>(batches) : 0;
  }

  /// Whether far more batches have had a single class than a shuffle would give.
  bool is_sorted() const {
    if (batches < 8 || grouped) return false;
    double by_chance = 0;
    for (const Index count : counts_)
      by_chance += std::pow(static_cast<double>(count) / static_cast<double>(labels_),
                            static_cast<double>(labels_) / static_cast<double>(batches));
    // The batches' lengths vary, and three deviations keep a short run from doing so by chance.
    return one_class_share() > by_chance + std::max(0.25, 1.5 / std::sqrt(static_cast<double>(batches)));
  }

  void visit_state(const auto& state) {
    state("batches", batches), state("mixed_batches", mixed_batches_), state("labels", labels_);
    state("counts", counts_), state("step", step_), state("first", first_), state("mixed", mixed_);
  }

  Index batches = 0;
  /// Shuffled batches of like sizes may hold one class each, and do no harm.
  bool grouped = false;

 private:
  std::vector<Index> counts_;
  Index labels_ = 0, mixed_batches_ = 0;
  std::uint64_t step_ = 0;
  std::int32_t first_ = 0;
  bool mixed_ = false;
};

}  // namespace halfstep::detail
