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

  static Survey of(const Format& format, const std::shared_ptr<Allocation>& values, Index size);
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

  explicit Inspection(Runtime& runtime)
      : runtime_(runtime), before_(std::exchange(tape_state(runtime).inspector, this)) {}
  Inspection(const Inspection&) = delete;
  Inspection& operator=(const Inspection&) = delete;
  ~Inspection() override { tape_state(runtime_).inspector = before_; }

  std::vector<Site> sites;
  std::optional<Finding> first_bad;

 private:
  void uses(const std::string& parameter) override;

  int produced(const char* op, const Format& format, const std::shared_ptr<Allocation>& values, Index size) override;

  void before_backward(const Node& node) override;

  void after_backward(const Node& node) override;

  Survey check_gradient(const Node& node);

  Runtime& runtime_;
  Inspector* before_;
  std::string layer_, running_;
  bool has_weights_ = false;
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/inspection.ipp>
#endif
