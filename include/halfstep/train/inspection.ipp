#pragma once

#include <halfstep/train/inspection.hpp>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE Survey Survey::of(const Format& format, const std::shared_ptr<Allocation>& values, Index size) {
  Survey survey;
  const Index piece = 1 << 16, samples = least(size, most_samples);
  for (Index first = 0; values && first < size; first += piece) {
    const std::vector<float> part = format.read(values, first, least(piece, size - first));
    for (const float value : part) {
      if (math::is_finite(value)) {
        survey.largest = std::max<double>(survey.largest, std::abs(value));
      } else {
        survey.has_nan |= std::isnan(value);
        survey.has_infinity |= !std::isnan(value);
      }
    }
    for (Index at = 0; (at = std::ssize(survey.sample) * size / samples - first) < std::ssize(part);)
      survey.sample.push_back(part[at]);
  }
  return survey;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void Inspection::uses(const std::string& parameter) {
  if (!std::exchange(has_weights_, true)) layer_ = parameter.substr(0, parameter.rfind('.'));
}

[[gnu::cold]] HALFSTEP_CORE_INLINE int Inspection::produced(const char* op, const Format& format,
                                                            const std::shared_ptr<Allocation>& values, Index size) {
  const Site& site = sites.emplace_back(
      Site{layer_, op, std::exchange(has_weights_, false), &format, size, Survey::of(format, values, size)});
  if (!first_bad && !site.values.finite())
    first_bad = {site.name(), false, op == nullptr, site.values.has_nan, &format};
  return static_cast<int>(sites.size()) - 1;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void Inspection::before_backward(const Node& node) {
  if (node.site >= 0) sites[node.site].gradient = check_gradient(node);
  running_ = node.site >= 0 ? sites[node.site].name() : node.op;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void Inspection::after_backward(const Node& node) {
  for (const auto& input : node.inputs) {
    if (input && input->site >= 0 && !first_bad) check_gradient(*input);
  }
}

HALFSTEP_CORE_INLINE Survey Inspection::check_gradient(const Node& node) {
  const Site& site = sites[node.site];
  Survey survey = Survey::of(*site.format, node.gradient, site.size);
  if (!first_bad && !survey.finite()) first_bad = {running_, true, false, survey.has_nan, site.format};
  return survey;
}

}  // namespace halfstep::detail
