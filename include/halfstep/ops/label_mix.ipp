#pragma once

#include <halfstep/ops/label_mix.hpp>

#include <algorithm>
#include <cmath>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE void LabelMix::add(std::uint64_t step, std::span<const std::int32_t> labels, Index classes) {
  if (counts_.empty()) counts_.resize(classes);
  if (std::ssize(counts_) != classes) return;
  for (const std::int32_t label : labels) {
    if (label < 0) continue;
    if (batches == 0 || step != step_) {
      step_ = step;
      first_ = label;
      ++batches;
      mixed_ = false;
    }
    if (label != first_ && !mixed_) {
      mixed_ = true;
      ++mixed_batches_;
    }
    ++counts_[label];
    ++labels_;
  }
}

HALFSTEP_CORE_INLINE double LabelMix::one_class_share() const {
  return batches > 0 ? 1 - static_cast<double>(mixed_batches_) / static_cast<double>(batches) : 0;
}

HALFSTEP_CORE_INLINE bool LabelMix::is_sorted() const {
  if (batches < 8 || grouped) return false;
  double by_chance = 0;
  for (const Index count : counts_)
    by_chance += std::pow(static_cast<double>(count) / static_cast<double>(labels_),
                          static_cast<double>(labels_) / static_cast<double>(batches));
  // The batches' lengths vary, and three deviations keep a short run from doing so by chance.
  return one_class_share() > by_chance + std::max(0.25, 1.5 / std::sqrt(static_cast<double>(batches)));
}

HALFSTEP_CORE_INLINE void LabelMix::visit_state(const State& state) {
  state("batches", batches);
  state("mixed_batches", mixed_batches_);
  state("labels", labels_);
  state("counts", counts_);
  state("step", step_);
  state("first", first_);
  state("mixed", mixed_);
}

}  // namespace halfstep::detail
