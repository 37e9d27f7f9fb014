#pragma once

#include <halfstep/autograd/tape.hpp>

#include <optional>

namespace halfstep::detail {

/// What one tensor held.
struct Survey {
  /// So many are kept to compare, spread over the tensor. It is prime, so that they fall in all columns.
  static constexpr Index most_samples = 4093;
  double largest = 0;  ///< Of the finite ones.
  bool has_nan = false, has_infinity = false;
  std::vector<float> sample{};

  bool finite() const { return !has_nan && !has_infinity; }

  static Survey of(const Format& format, const std::shared_ptr<Allocation>& values, Index size) {
    Survey survey;
    const Index piece = 1 << 16, samples = least(size, most_samples);
    for (Index first = 0; values && first < size; first += piece) {
      const std::vector<float> part = format.read(values, first, least(piece, size - first));
      for (const float value : part) {
        if (math::is_finite(value)) {
          survey.largest = std::max<double>(survey.largest, std::abs(value));
        } else {
          (std::isnan(value) ? survey.has_nan : survey.has_infinity) = true;
        }
      }
      for (Index at = 0; (at = std::ssize(survey.sample) * size / samples - first) < std::ssize(part);)
        survey.sample.push_back(part[at]);
    }
    return survey;
  }
};

/// Surveys each op's result and gradient for as long as it lives, and finds the first that is not finite.
class Inspection final : public Inspector {
 public:
  struct Site {
    std::string layer;  ///< Its own, or the last one before it.
    const char* op;     ///< Null for an input.
    bool has_weights;
    const Format* format;
    Index size;
    Survey values, gradient{};

    std::string name() const {
      if (op == nullptr) return "an input";
      if (has_weights) return message("'", layer, "' (", op, ")");
      return layer.empty() ? message(op, " ahead of the first layer") : message(op, " after '", layer, "'");
    }
  };

  struct Finding {
    std::string where;
    bool backward, input, nan;
    const Format* format;
  };

  explicit Inspection(Runtime& runtime) : runtime_(runtime), before_(std::exchange(runtime.inspector, this)) {}
  Inspection(const Inspection&) = delete;
  Inspection& operator=(const Inspection&) = delete;
  ~Inspection() override { runtime_.inspector = before_; }

  std::vector<Site> sites;
  std::optional<Finding> first_bad;

 private:
  void uses(const std::string& parameter) override {
    if (!std::exchange(has_weights_, true)) layer_ = parameter.substr(0, parameter.rfind('.'));
  }

  int produced(const char* op, const Format& format, const std::shared_ptr<Allocation>& values, Index size) override {
    const Site& site = sites.emplace_back(
        Site{layer_, op, std::exchange(has_weights_, false), &format, size, Survey::of(format, values, size)});
    if (!first_bad && !site.values.finite())
      first_bad = {site.name(), false, op == nullptr, site.values.has_nan, &format};
    return static_cast<int>(sites.size()) - 1;
  }

  void before_backward(const Node& node) override {
    if (node.site >= 0) sites[node.site].gradient = check_gradient(node);
    running_ = node.site >= 0 ? sites[node.site].name() : node.op;
  }

  void after_backward(const Node& node) override {
    for (const auto& input : node.inputs) {
      if (input && input->site >= 0 && !first_bad) check_gradient(*input);
    }
  }

  Survey check_gradient(const Node& node) {
    const Site& site = sites[node.site];
    Survey survey = Survey::of(*site.format, node.gradient, site.size);
    if (!first_bad && !survey.finite()) first_bad = {running_, true, false, survey.has_nan, site.format};
    return survey;
  }

  Runtime& runtime_;
  Inspector* before_;
  std::string layer_, running_;
  bool has_weights_ = false;
};

}  // namespace halfstep::detail
