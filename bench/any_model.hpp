#pragma once

#include <halfstep/text.hpp>
#include <halfstep/vision.hpp>

#include <optional>
#include <string>
#include <vector>

#include "models.hpp"

// Published models by name, with random weights, so that one benchmark times them all. compare/peer.py has the same.
namespace bench {

/// The multiply-adds of a forward pass.
struct Work {
  halfstep::Index in_products = 0;
  /// Of one of attention's two products, over the pairs that the mask leaves.
  halfstep::Index in_attention = 0;

  double flops(bool training) const {
    return 2 * static_cast<double>(training ? 3 * in_products + 7 * in_attention : in_products + 2 * in_attention);
  }
};

/// For rehearsals.
void shrink(auto& config) {
  config.layers = 1;
  config.heads = 1;
  config.width = 64;
  config.feed_forward = 64;
}

template <class P, class D>
class TextModel {
  using Index = halfstep::Index;

 public:
  TextModel(const std::string& name, Index length) {
    if (name.starts_with("modernbert-")) {
      halfstep::ModernBertConfig config;
      config.labels = {"0", "1"};
      if (name.ends_with("-tiny")) shrink(config);
      modernbert_.emplace(config);
    } else if (name.starts_with("smollm2-")) {
      halfstep::LlamaConfig config;
      if (name.ends_with("-tiny")) {
        shrink(config);
        config.key_heads = 1;
      }
      llama_.emplace(config);
    } else {
      bert_.emplace(config_of(name, length));
    }
  }

  Index vocabulary() const {
    if (bert_) return bert_->config().vocabulary;
    return modernbert_ ? modernbert_->config().vocabulary : llama_->config().vocabulary;
  }

  /// Of a classifier.
  halfstep::Activation<P, D> logits(const halfstep::TokenBatch<D>& tokens) const {
    return bert_ ? (*bert_)(tokens) : modernbert_.value()(tokens);
  }

  /// A decoder predicts the next token, and not the labels.
  halfstep::Loss<D> loss(const halfstep::TokenBatch<D>& tokens, const std::vector<Index>& labels) const {
    return llama_ ? llama_->next_token_loss(tokens) : halfstep::cross_entropy(logits(tokens), labels);
  }

  /// What is executed for sequences of these lengths.
  Work work(const std::vector<Index>& lengths) const {
    Work total;
    for (const Index length : lengths) {
      if (bert_) add_bert(bert_->config(), length, total);
      if (modernbert_) add_modernbert(modernbert_->config(), length, total);
      if (llama_) add_llama(llama_->config(), length, total);
    }
    if (bert_ && bert_->config().architecture == halfstep::Architecture::xlnet) {
      const halfstep::BertConfig& config = bert_->config();
      // The table's projection needs no gradient for its input.
      total.in_products += 2 * config.layers * (2 * lengths[0] - 1) * config.width * config.width / 3;
      total.in_attention += 4 * total.in_attention / 7;
    }
    return total;
  }

  void visit(auto&& f) {
    f("bert", bert_);
    f("modernbert", modernbert_);
    f("llama", llama_);
  }

 private:
  /// The last layer has a query for the pooled token only.
  static void add_bert(const halfstep::BertConfig& config, Index length, Work& work) {
    const Index width = config.width;
    const Index queries = (config.layers - 1) * length + 1;
    work.in_products += 2 * width * (config.layers * length * width + queries * (width + config.feed_forward));
    work.in_products += width * width;
    work.in_attention += queries * length * width;
  }

  static void add_modernbert(const halfstep::ModernBertConfig& config, Index length, Work& work) {
    work.in_products += config.layers * length * config.width * (4 * config.width + 3 * config.feed_forward);
    const Index beyond = std::max<Index>(0, length - config.window - 1);
    for (Index layer = 0; layer < config.layers; ++layer) {
      const Index hidden = layer % config.global_every == 0 ? 0 : beyond * (beyond + 1);
      work.in_attention += (length * length - hidden) * config.width;
    }
  }

  static void add_llama(const halfstep::LlamaConfig& config, Index length, Work& work) {
    const Index key_width = config.width / config.heads * config.key_heads;
    const Index in_layer = 2 * config.width + 2 * key_width + 3 * config.feed_forward;
    work.in_products += length * config.width * (config.layers * in_layer + config.vocabulary);
    work.in_attention += config.layers * length * (length + 1) / 2 * config.width;
  }

  std::optional<halfstep::BertClassifier<P, D>> bert_;
  std::optional<halfstep::ModernBertClassifier<P, D>> modernbert_;
  std::optional<halfstep::LlamaLanguageModel<P, D>> llama_;
};

inline bool takes_images(const std::string& name) {
  return name.starts_with("efficientnet") || name.starts_with("resnet") || name.starts_with("vit-");
}

template <class P, class D>
class ImageModel {
  using Index = halfstep::Index;

 public:
  ImageModel(const std::string& name, Index side, Index classes) : side_(side) {
    if (name.starts_with("vit-")) {
      halfstep::VitConfig config;
      config.image_size = side;
      config.labels.resize(classes);
      if (name.ends_with("-tiny")) shrink(config);
      vit_.emplace(config);
      return;
    }
    halfstep::ImageConfig config = halfstep::image_config(name);
    config.labels.resize(classes);
    if (name.starts_with("efficientnet")) config.dropout = config.drop_connect = 0.2;
    conv_net_.emplace(config);
  }

  const halfstep::ImagePreprocessing& preprocessing() const {
    return vit_ ? vit_->config().preprocessing : conv_net_->config().preprocessing;
  }

  halfstep::Activation<P, D> logits(const halfstep::Activation<P, D>& images) const {
    return vit_ ? (*vit_)(images) : (*conv_net_)(images);
  }

  /// For one image.
  Work work() const { return vit_ ? work_of(vit_->config()) : work_of(conv_net_->config()); }

  void visit(auto&& f) {
    f("conv_net", conv_net_);
    f("vit", vit_);
  }

 private:
  /// The last layer has a query for the class token only.
  Work work_of(const halfstep::VitConfig& config) const {
    const Index patches = side_ / config.patch_size * (side_ / config.patch_size);
    const Index tokens = patches + 1;
    const Index queries = (config.layers - 1) * tokens + 1;
    const Index in_layers =
        2 * (config.layers * tokens * config.width + queries * (config.width + config.feed_forward));
    return {.in_products = config.width * (3 * side_ * side_ + in_layers),
            .in_attention = queries * tokens * config.width};
  }

  Work work_of(const halfstep::ImageConfig& config) const {
    const auto& plan = halfstep::detail::plan_of(config);
    Work work;
    Index side = side_;
    const auto count = [&](const halfstep::detail::UnitPlan& unit, bool moves) {
      if (moves) side = halfstep::detail::ceil_div(side, unit.stride);
      work.in_products += side * side * unit.size * unit.size * unit.outputs * (unit.depthwise ? 1 : unit.inputs);
    };
    count(plan.stem, true);
    side /= plan.pools_stem ? 2 : 1;
    for (const auto& block : plan.blocks) {
      for (const auto& unit : block.units) count(unit, true);
      if (block.shortcut) count(*block.shortcut, false);
    }
    if (plan.top) count(*plan.top, true);
    return work;
  }

  Index side_;
  std::optional<halfstep::ImageClassifier<P, D>> conv_net_;
  std::optional<halfstep::VitClassifier<P, D>> vit_;
};

}  // namespace bench
