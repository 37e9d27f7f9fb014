#pragma once

#include <halfstep/backend/any_context.hpp>
#include <halfstep/optim/optimizer_state.hpp>
#include <halfstep/train/progress.hpp>

#include <span>
#include <string>
#include <vector>

// Failures that give no error.
namespace halfstep {
namespace detail {

/// By the driver's device file, since a build without CUDA has no other way to ask.
bool has_visible_gpu(const char* device = "/dev/nvidiactl");

/// Says each of the Trainer's warnings once, as soon as there is evidence for it.
void look_for_trouble(Runtime& runtime, const OptimizerState& optimizer, const Progress& progress);

/// Those that the run's results do not have yet.
void copy_warnings(const Runtime& runtime, Progress& progress);

/// Those about the run go on with it. Those about a machine or its files do not.
void visit_warnings(const State& state, Runtime& runtime);

/// halfstep::check_predictions, for a caller whose users have other means against imbalance than the library's.
std::string check_predictions(const AnyContext& context, std::span<const std::int32_t> predictions,
                              std::span<const float> confidences, std::span<const std::int32_t> labels,
                              const std::vector<std::string>& names, const std::string& advice_on_imbalance);

}  // namespace detail

/// Warns if a trained model gives one class for nearly all examples, and names the likely cause. Returns that, or
/// nothing. A model that ranks a rare class well is sound even if it never picks it, and `confidences` show that: each
/// prediction's probability, or better its log_odds, which does not round to 1. A negative label is left out.
std::string check_predictions(const detail::AnyContext& context, std::span<const std::int32_t> predictions,
                              std::span<const float> confidences, std::span<const std::int32_t> labels,
                              const std::vector<std::string>& names = {});

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/warnings.ipp>
#endif
