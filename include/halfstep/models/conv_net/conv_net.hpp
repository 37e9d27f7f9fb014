#pragma once

#include <halfstep/autograd/recompute.hpp>
#include <halfstep/models/conv_net/image_config.hpp>
#include <halfstep/models/either_policy.hpp>
#include <halfstep/nn/dropout.hpp>
#include <halfstep/nn/linear.hpp>
#include <halfstep/nn/squeeze_excite.hpp>

namespace halfstep {
namespace detail {

template <class P, class D>
class ConvUnit {
 public:
  ConvUnit(const UnitPlan& plan, const BatchNormOptions& options)
      : norm(plan.outputs, {options.epsilon, options.momentum, plan.activation}), plan_(&plan) {
    const ConvOptions conv{plan.stride, plan.padding, false, init::kaiming_normal()};
    if (plan.depthwise) {
      depthwise_.emplace(plan.inputs, plan.size, conv);
    } else {
      general_.emplace(plan.inputs, plan.outputs, plan.size, conv);
    }
  }

  Activation<P, D> convolve(const Activation<P, D>& x) const { return general_ ? (*general_)(x) : (*depthwise_)(x); }
  Activation<P, D> operator()(const Activation<P, D>& x) const { return norm(convolve(x)); }
  void visit(auto&& f) { f(plan_->conv, general_), f(plan_->conv, depthwise_), f(plan_->norm, norm); }

  BatchNorm<P, D> norm;

 private:
  const UnitPlan* plan_;
  std::optional<Conv2d<P, D>> general_;
  std::optional<DepthwiseConv2d<P, D>> depthwise_;
};

template <class P, class D>
class ConvBlock {
 public:
  ConvBlock(const BlockPlan& plan, const BatchNormOptions& norm, double drop_rate)
      : plan_(&plan), drop_rate_(drop_rate) {
    for (const UnitPlan& unit : plan.units) units_.emplace_back(unit, norm);
    if (plan.shortcut) shortcut_.emplace(*plan.shortcut, norm);
    if (plan.squeezed > 0)
      excite_.emplace(plan.units.back().inputs, plan.squeezed, SqueezeExciteOptions{plan.units.front().activation});
  }

  Activation<P, D> operator()(const Activation<P, D>& x) const {
    auto y = x;
    for (std::size_t i = 0; i + 1 < units_.size(); ++i)
      y = excite_ && i + 2 == units_.size() ? (*excite_)(units_[i].convolve(y), units_[i].norm) : units_[i](y);
    const ConvUnit<P, D>& last = units_.back();
    y = last.convolve(y);
    return plan_->residual ? last.norm(y, shortcut_ ? (*shortcut_)(x) : x, drop_rate_) : last.norm(y);
  }

  void visit(auto&& f) {
    for (std::size_t i = 0; i + 1 < units_.size(); ++i) f("", units_[i]);
    if (excite_) f(plan_->reduce, excite_->reduce), f(plan_->expand, excite_->expand);
    f("", units_.back()), f("", shortcut_);
  }

 private:
  const BlockPlan* plan_;
  double drop_rate_;
  std::vector<ConvUnit<P, D>> units_;
  std::optional<ConvUnit<P, D>> shortcut_;
  std::optional<SqueezeExcite<P, D>> excite_;
};

}  // namespace detail

/// An EfficientNet or a ResNet without its classifier, with the parameter names of the library that it came from.
/// The blocks in `config.wide_layers` work in the policy Wide.
///
/// Two things in the EfficientNet of `transformers` are deliberately not copied, and neither changes inference. It
/// hands Keras's momentum of 0.99 to PyTorch, where that means the opposite; we read it as Keras does. And it drops
/// single elements of a branch, where the original drops an image's whole branch, as we do.
template <class P, class D = Cpu, class Wide = P>
class ImageEncoder {
 public:
  explicit ImageEncoder(const ImageConfig& config) : config_(config), stem_(plan().stem, plan().norm) {
    detail::require(config.drop_connect >= 0 && config.drop_connect < 1,
                    "ImageEncoder: drop_connect must be in [0, 1), but is ", config.drop_connect);
    for (const bool wide : detail::wide_among<P, Wide>(config.wide_layers, std::ssize(plan().blocks)))
      blocks_.emplace_back(wide, plan().blocks[blocks_.size()], plan().norm,
                           detail::drop_rate(config, std::ssize(blocks_)));
    if (plan().top) top_.emplace(*plan().top, plan().norm);
  }

  /// From [images, height, width, 3] to [images, height / 32, width / 32, features].
  Activation<P, D> operator()(const Activation<P, D>& images) const {
    auto x = stem_(images);
    if (plan().pools_stem) x = max_pool(x, 3, {2, Padding::all(1)});
    for (const auto& block : blocks_) x = recompute_if_needed(std::cref(block), x);
    return top_ ? (*top_)(x) : x;
  }

  /// [images, features].
  Activation<P, D> pooled(const Activation<P, D>& images) const {
    return plan().pools_by_max ? global_max_pool((*this)(images)) : global_average_pool((*this)(images));
  }

  const ImageConfig& config() const { return config_; }

  void visit(auto&& f) {
    f("", stem_);
    for (auto& block : blocks_) f("", block);
    f("", top_);
  }

 private:
  const detail::ConvNetPlan& plan() const { return detail::plan_of(config_); }

  ImageConfig config_;
  detail::ConvUnit<P, D> stem_;
  std::vector<detail::EitherPolicy<detail::ConvBlock, P, D, Wide>> blocks_;
  std::optional<detail::ConvUnit<P, D>> top_;
};

/// The encoder under a linear layer, with an output for each of `config.labels`.
template <class P, class D = Cpu, class Wide = P>
class ImageClassifier {
 public:
  explicit ImageClassifier(const ImageConfig& config)
      : encoder(config),
        dropout_(config.dropout),
        classifier_(config.features(), std::ssize(config.labels), {.initializer = init::uniform(-0.01, 0.01)}) {
    detail::require(!config.labels.empty(), "ImageClassifier: the configuration names no labels");
  }

  /// Logits [images, labels].
  Activation<P, D> operator()(const Activation<P, D>& images) const { return classifier_(features(images)); }

  /// The last layer, and its input [images, features].
  const Linear<P, D>& output() const { return classifier_; }
  Activation<P, D> features(const Activation<P, D>& images) const { return dropout_(encoder.pooled(images)); }

  const ImageConfig& config() const { return encoder.config(); }
  void visit(auto&& f) {
    f(detail::plan_of(config()).prefix, encoder), f(detail::plan_of(config()).classifier, classifier_);
  }

  ImageEncoder<P, D, Wide> encoder;

 private:
  Dropout dropout_;
  Linear<P, D> classifier_;
};

}  // namespace halfstep
