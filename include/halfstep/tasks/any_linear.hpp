#pragma once

#include <halfstep/io/adapter.hpp>

#include <vector>

namespace halfstep::detail::tasks {

/// A model's Linear without its types, so that all that LoRA does takes one walk of the model.
class AnyLinear {
 public:
  template <class P, class D>
  AnyLinear(std::string path, Linear<P, D>& linear)
      : path_(std::move(path)), linear_(&linear), calls_(&calls_for<Linear<P, D>>) {}

  const std::string& path() const { return path_; }

  LinearLayer describe() const {
    LinearLayer layer = calls_->describe(linear_);
    layer.path = path_;
    return layer;
  }

  void add_adapter(Index rank, double alpha) const {
    calls_->add_adapter(linear_, {.match = {"*"}, .rank = rank, .alpha = alpha});
  }
  void merge_adapter() const { calls_->merge_adapter(linear_); }

 private:
  struct Calls {
    LinearLayer (*describe)(void* linear);
    void (*add_adapter)(void* linear, const LoraOptions& options);
    void (*merge_adapter)(void* linear);
  };

  template <class Layer>
  static constexpr Calls calls_for{
      .describe = [](void* linear) { return linear_layers(*static_cast<Layer*>(linear))[0]; },
      .add_adapter = [](void* linear, const LoraOptions& options) { add_lora(*static_cast<Layer*>(linear), options); },
      .merge_adapter = [](void* linear) { merge_lora(*static_cast<Layer*>(linear)); }};

  std::string path_;
  void* linear_;
  const Calls* calls_;
};

struct LinearCollector {
  std::vector<AnyLinear>& all;

  template <class P, class D>
  void operator()(const std::string& path, Linear<P, D>& linear) const {
    all.emplace_back(path, linear);
  }
};

/// They are valid while the model stays where it is.
template <class Model>
std::vector<AnyLinear> linears_of(Model& model) {
  std::vector<AnyLinear> all;
  for_each_linear(model, LinearCollector{all});
  return all;
}

}  // namespace halfstep::detail::tasks
