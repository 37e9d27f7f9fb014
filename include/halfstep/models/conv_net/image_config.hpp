#pragma once

#include <halfstep/models/conv_net/conv_net_plan.hpp>
#include <halfstep/models/scores.hpp>
#include <halfstep/vision/preprocessing.hpp>

#include <map>
#include <memory>

namespace halfstep {
namespace detail {

/// A model's layers, and the text of the files that described it, whose other settings a saved folder keeps.
struct ImageSource {
  ConvNetPlan plan;
  std::string config, preprocessor;
  ImagePreprocessing preprocessing;
};

}  // namespace detail

/// An EfficientNet or a ResNet. It comes from `read_image_config` or `image_config`.
class ImageConfig {
 public:
  /// The classes' names, for a model with a classifier.
  std::vector<std::string> labels{};
  Problem problem = Problem::single_label;
  /// Ahead of the classifier.
  double dropout = 0;
  /// Block i of n drops its branch at i / n of this rate; in a ResNet, at i / (n - 1).
  double drop_connect = 0;
  ImagePreprocessing preprocessing{};
  /// The blocks, from 0, to keep in the model's second policy. This is not saved.
  std::vector<Index> wide_layers{};
  /// Whatever else shapes the model's input or output. It is only saved and read back.
  std::map<std::string, std::string> task_settings{};

  /// timm's name, such as "efficientnet_b3", or the model type in `transformers`.
  const std::string& architecture() const { return state_->plan.architecture; }
  /// The channels of the encoder's output.
  Index features() const { return state_->plan.features(); }

 private:
  friend detail::Access;
  explicit ImageConfig(detail::ImageSource source)
      : preprocessing(source.preprocessing), state_(std::make_shared<const detail::ImageSource>(std::move(source))) {}

  std::shared_ptr<const detail::ImageSource> state_;
};

namespace detail {

inline const ConvNetPlan& plan_of(const ImageConfig& config) { return Access::state(config)->plan; }

inline double drop_rate(const ImageConfig& config, Index block) {
  const ConvNetPlan& plan = plan_of(config);
  return config.drop_connect * static_cast<double>(block) /
         static_cast<double>(most(1, std::ssize(plan.blocks) - (plan.top ? 0 : 1)));
}

}  // namespace detail
}  // namespace halfstep
