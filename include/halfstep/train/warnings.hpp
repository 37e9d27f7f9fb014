#pragma once

#include <halfstep/optim/optimizer.hpp>
#include <halfstep/train/metrics.hpp>
#include <halfstep/train/progress.hpp>

#include <cstdlib>

#include <unistd.h>

// Failures that give no error.
namespace halfstep {
namespace detail {

inline std::string percent(double share) { return message(std::lround(100 * share), "%"); }

inline std::string sorted_batches(const LabelMix& labels) {
  return percent(labels.one_class_share()) +
         " of the batches held a single class, so the data is sorted by class; shuffle it.";
}

/// By the driver's device file, since a build without CUDA has no other way to ask.
inline bool has_visible_gpu(const char* device = "/dev/nvidiactl") {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return (visible == nullptr || (*visible != '\0' && *visible != '-')) && ::access(device, R_OK | W_OK) == 0;
}

/// Says each of the Trainer's warnings once, as soon as there is evidence for it.
[[gnu::cold]] inline void look_for_trouble(Runtime& runtime, const OptimizerState& optimizer,
                                           const Progress& progress) {
  constexpr Index enough_steps = 50;
  if (!progress.ends_epoch && progress.steps < enough_steps) return;
  if (runtime.labels.is_sorted()) runtime.warn("sorted", sorted_batches(runtime.labels));
  if (const std::vector<std::string> idle = optimizer.never_reached(); !idle.empty()) {
    runtime.warn("idle",
                 message("the trainable tensor '", idle[0], "'",
                         idle.size() > 1 ? message(" and ", idle.size() - 1, " more have") : " has",
                         " had no gradient in ", progress.steps,
                         " steps. The loss does not use it, or only through detach(); freeze it if that is meant."));
  }
  if (progress.skipped_steps >= 10 && 5 * progress.skipped_steps > progress.steps) {
    runtime.warn(
        "skips",
        message(
            progress.skipped_steps, " of ", progress.steps,
            " steps were skipped, because their gradients were not finite. An audit shows which layer is at fault."));
  }
  if (progress.seconds > 10 && progress.waiting_seconds > progress.seconds / 4) {
    runtime.warn("waiting", percent(progress.waiting_seconds / progress.seconds) +
                                " of the time went to waiting for data, with the device idle. More readers, a faster "
                                "disk or smaller images would help.");
  }
}

/// Those about the run go on with it. Those about a machine or its files do not.
[[gnu::cold]] inline void visit_warnings(const State& state, Runtime& runtime) {
  for (const char* kind : {"sorted", "idle", "skips", "collapse"}) {
    const auto said = std::find_if(runtime.warnings.begin(), runtime.warnings.end(),
                                   [&](const auto& warning) { return warning.first == kind; });
    std::string text = said == runtime.warnings.end() ? "" : said->second;
    if (state.restoring() || !text.empty()) state(kind, text);
    if (state.restoring() && !text.empty()) runtime.warn(kind, text);
  }
}

}  // namespace detail

/// Warns, through the log, if a trained model gives one class for nearly all examples, and names the likely cause.
/// Returns that, or nothing. A model that ranks a rare class well is sound even if it never picks it, and
/// `confidences`, each prediction's probability, show that. A negative label is left out.
template <class D>
std::string check_predictions(const Context<D>& context, std::span<const std::int32_t> predictions,
                              std::span<const float> confidences, std::span<const std::int32_t> labels,
                              const std::vector<std::string>& names = {}) {
  using detail::percent;
  detail::require(predictions.size() == labels.size() && confidences.size() == labels.size(),
                  "check_predictions: needs a prediction and a confidence for each of ", labels.size(), " labels");
  std::map<std::int32_t, double> predicted, actual;
  double count = 0;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] >= 0) ++predicted[predictions[i]], ++actual[labels[i]], ++count;
  }
  if (count < 20) return "";
  const auto by_count = [](const auto& a, const auto& b) { return a.second < b.second; };
  const auto [favourite, chosen] = *std::max_element(predicted.begin(), predicted.end(), by_count);
  const double share = chosen / count, deserved = actual[favourite] / count;
  const bool dominant = deserved >= 0.8;
  if (share < (dominant ? 0.999 : 0.95) || count - actual[favourite] < 5) return "";
  if (dominant) {
    std::vector<std::pair<float, bool>> scored;
    for (std::size_t i = 0; i < labels.size(); ++i) {
      if (labels[i] >= 0) scored.emplace_back(confidences[i], labels[i] == favourite);
    }
    if (detail::one_class_auc(std::move(scored)) > 0.65) return "";
  }
  detail::Runtime& runtime = detail::runtime_of(context);
  std::string warning = detail::message(
      "the predictions have collapsed onto one class: ", percent(share), " are ",
      favourite >= 0 && favourite < std::ssize(names) ? "'" + names[favourite] + "'"
                                                      : detail::message("class ", favourite),
      ", which ", percent(deserved), " of the labels are. The likely cause: ",
      runtime.labels.is_sorted() ? detail::sorted_batches(runtime.labels)
      : dominant ? "imbalance. Weigh the classes, or draw them equally often; if that is done, lower the learning rate."
                 : "the learning rate is too high. Try a tenth of it, with a warm-up. But if the loss was still "
                   "falling, the run was too short or the rate too low.");
  runtime.warn("collapse", warning);
  return warning;
}

}  // namespace halfstep
