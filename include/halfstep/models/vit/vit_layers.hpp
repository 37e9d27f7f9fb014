#pragma once

#include <halfstep/models/vit/bicubic.hpp>
#include <halfstep/models/vit/vit_config.hpp>
#include <halfstep/nn/attention.hpp>
#include <halfstep/nn/convolution.hpp>
#include <halfstep/nn/layer_norm.hpp>
#include <halfstep/ops/gated.hpp>
#include <halfstep/ops/sequence.hpp>

#include <optional>
#include <vector>

// The parts of ViT and DINOv2.
namespace halfstep::detail {

template <class P, class D>
class VitEmbeddings {
 public:
  explicit VitEmbeddings(const VitConfig& config)
      : grid_(config.image_size / config.patch_size),
        width_(config.width),
        class_token_({1, 1, width_}, init::truncated_normal(config.initializer_range)),
        positions_({1, 1 + grid_ * grid_, width_}, init::truncated_normal(config.initializer_range)),
        projection_(3, width_, config.patch_size,
                    {.stride = config.patch_size, .initializer = init::truncated_normal(config.initializer_range)}),
        dropout_(config.dropout) {
    if (is_dinov2(config)) mask_token_.emplace(Shape{1, width_}).set_frozen(true);
  }

  /// A sequence for each image: its class token, and then its patches row by row.
  Activation<P, D> operator()(const Activation<P, D>& images) const {
    const auto patches = projection_(images);
    const Index count = patches.shape()[0];
    const Index rows = patches.shape()[1];
    const Index columns = patches.shape()[2];
    const Index length = 1 + rows * columns;
    const auto first = broadcast_to(class_token_.use(images.context()), {count, 1, width_});
    const auto tokens = concatenate({first, reshape(patches, {count, rows * columns, width_})}, 1);
    const auto placed = reshape(tokens + positions_for(images.context(), rows, columns), {count * length, width_});
    return dropout_(as_sequences(placed, std::vector(count, length)));
  }

  void visit(auto&& f) {
    f("cls_token", class_token_);
    f("mask_token", mask_token_);
    f("position_embeddings", positions_);
    f("patch_embeddings.projection", projection_);
  }

 private:
  /// [1, 1 + rows * columns, width]
  Activation<P, D> positions_for(const Context<D>& context, Index rows, Index columns) const {
    auto table = positions_.use(context);
    if (rows == grid_ && columns == grid_) return table;
    const auto down = context.template input<P>(bicubic_matrix(rows, grid_), {rows, grid_});
    const auto across = context.template input<P>(bicubic_matrix(columns, grid_), {columns, grid_});
    const auto grid = reshape(slice(table, 1, 1, 1 + grid_ * grid_), {grid_, grid_ * width_});
    const auto resized = matmul(across, reshape(matmul(down, grid), {rows, grid_, width_}));
    return concatenate({slice(table, 1, 0, 1), reshape(resized, {1, rows * columns, width_})}, 1);
  }

  Index grid_;  // The patches along a side of the table.
  Index width_;
  Parameter<P, D> class_token_;
  std::optional<Parameter<P, D>> mask_token_;  // Only pre-training uses it, but DINOv2's files have it.
  Parameter<P, D> positions_;
  Conv2d<P, D> projection_;
  Dropout dropout_;
};

/// Attention and a feed-forward layer, each on a residual branch that starts with a norm.
template <class P, class D>
class VitLayer {
 public:
  explicit VitLayer(const VitConfig& config)
      : names_(&names_of(config)),
        swiglu_(config.swiglu),
        attention_norm_(config.width, {.epsilon = config.layer_norm_epsilon}),
        attention_(
            config.width, config.heads,
            {.dropout = config.attention_dropout, .initializer = init::truncated_normal(config.initializer_range)}),
        feed_forward_norm_(config.width, {.epsilon = config.layer_norm_epsilon}),
        expand_(config.width, (swiglu_ ? 2 : 1) * hidden_units(config),
                {.activation = swiglu_ ? Nonlinearity::none : config.activation,
                 .initializer = init::truncated_normal(config.initializer_range)}),
        contract_(hidden_units(config), config.width,
                  {.initializer = init::truncated_normal(config.initializer_range)}),
        after_attention_(config.dropout),
        after_feed_forward_(is_dinov2(config) ? 0 : config.dropout),
        drop_rate_(config.drop_connect) {
    if (!config.attention_bias) {
      for (auto* layer : {&attention_.query, &attention_.key, &attention_.value}) layer->bias.reset();
    }
    if (is_dinov2(config)) {
      attention_scale_.emplace(Shape{config.width}, init::constant(config.layer_scale));
      feed_forward_scale_.emplace(Shape{config.width}, init::constant(config.layer_scale));
    }
  }

  Activation<P, D> operator()(const Activation<P, D>& x) const { return finish(x, attention_(attention_norm_(x))); }

  /// The outputs for only some `tokens` of `source`.
  Activation<P, D> operator()(const Activation<P, D>& tokens, const Activation<P, D>& source) const {
    const auto queries = attention_norm_(tokens);
    return finish(tokens, attention_(queries, attention_norm_(source)));
  }

  void visit(auto&& f) {
    f(names_->attention_norm, attention_norm_);
    f(names_->query, attention_.query);
    f(names_->key, attention_.key);
    f(names_->value, attention_.value);
    f(names_->attention_output, attention_.output);
    f("layer_scale1.lambda1", attention_scale_);
    f(names_->feed_forward_norm, feed_forward_norm_);
    f(swiglu_ ? "mlp.weights_in" : "mlp.fc1", expand_);
    f(swiglu_ ? "mlp.weights_out" : "mlp.fc2", contract_);
    f("layer_scale2.lambda1", feed_forward_scale_);
  }

 private:
  using Scale = std::optional<Parameter<P, D>>;

  static Index hidden_units(const VitConfig& config) {
    return config.swiglu ? round_up(config.feed_forward * 2 / 3, 8) : config.feed_forward;
  }

  Activation<P, D> finish(const Activation<P, D>& x, const Activation<P, D>& attended) const {
    const auto mixed = add_branch(x, after_attention_(attended), attention_scale_);
    auto hidden = expand_(feed_forward_norm_(mixed));
    if (swiglu_) hidden = gated(hidden, Nonlinearity::silu);
    return add_branch(mixed, after_feed_forward_(contract_(hidden)), feed_forward_scale_);
  }

  Activation<P, D> add_branch(const Activation<P, D>& x, const Activation<P, D>& branch, const Scale& scale) const {
    return x + (scale ? drop_connect(branch * scale->use(x.context()), drop_rate_) : branch);
  }

  const VitNames* names_;
  bool swiglu_;
  LayerNorm<P, D> attention_norm_;
  MultiHeadAttention<P, D> attention_;
  LayerNorm<P, D> feed_forward_norm_;
  Linear<P, D> expand_, contract_;
  Scale attention_scale_, feed_forward_scale_;
  Dropout after_attention_, after_feed_forward_;
  double drop_rate_;
};

}  // namespace halfstep::detail
