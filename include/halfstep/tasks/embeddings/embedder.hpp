#pragma once

#include <halfstep/autograd/recompute.hpp>
#include <halfstep/ops/arithmetic.hpp>
#include <halfstep/ops/matmul.hpp>
#include <halfstep/ops/reshape.hpp>
#include <halfstep/ops/statistics.hpp>
#include <halfstep/tasks/embeddings/options.hpp>
#include <halfstep/tasks/encoder/encoder_parts.hpp>

namespace halfstep::detail::tasks::embedding_task {

/// Among an EncoderSpec's settings.
struct EmbedderSettings {
  Pooling pooling = Pooling::mean;
  double scale = 1;
  /// The anchor, its positive, and perhaps a negative. They follow each other in a batch.
  Index texts_in_row = 2;
};

template <class P, class D>
Activation<P, D> pooled(const Activation<P, D>& tokens, Pooling pooling) {
  if (pooling == Pooling::mean) return mean_pool(tokens);
  return pooling == Pooling::first_token ? first_token(tokens) : last_token(tokens);
}

template <class P, class D>
using Embed = std::function<Activation<P, D>(const std::vector<std::vector<std::int32_t>>& ids)>;

/// Gradient caching (Gao and others, 2021). Each micro-batch keeps only its embeddings, and runs again once the loss of
/// the whole batch has given their gradient. Its texts get the dropout masks that they would in one pass.
template <class P, class D>
Activation<P, D> embed_in_parts(const Context<D>& context, const Embed<P, D>& embed, const Batch& batch,
                                Index texts_in_row) {
  const Index texts = std::ssize(batch.ids);
  const Index together = batch.micro_batch > 0 ? batch.micro_batch * texts_in_row : texts;
  Runtime& runtime = runtime_of(context);
  const Index first_text = runtime.random.first_example * texts_in_row;
  const RandomPosition start = runtime.random;
  std::vector<Activation<P, D>> parts;
  for (Index first = 0; first < texts; first += together) {
    runtime.random = {.step = start.step, .site = start.site, .first_example = first_text + first};
    std::vector ids(batch.ids.begin() + first, batch.ids.begin() + least(texts, first + together));
    parts.push_back(together >= texts ? embed(ids)
                                      : recompute_on(runtime, [embed, own = std::move(ids)] { return embed(own); }));
  }
  runtime.random.first_example = start.first_example;
  return parts.size() == 1 ? parts[0] : concatenate(parts, 0);
}

/// Each anchor is to pick its own positive among all other texts of the batch but the anchors. `batch.values` is added
/// to the logits [rows, those texts].
template <class P, class D>
Loss<D> in_batch_loss(const Activation<P, D>& embeddings, const Batch& batch, const EmbedderSettings& settings) {
  const Index width = embeddings.shape()[1];
  const Index rows = embeddings.shape()[0] / settings.texts_in_row;
  const auto unit = reshape(normalize(embeddings), {rows, settings.texts_in_row * width});
  const auto anchors = slice(unit, 1, 0, width) * settings.scale;
  const auto candidates = reshape(slice(unit, 1, width, unit.shape()[1]), {-1, width});
  const auto logits = matmul(anchors, transpose(candidates));
  return cross_entropy(logits + embeddings.context().template input<P>(batch.values, logits.shape()), batch.classes);
}

template <class Config, class P, class D, class Wide>
struct Embedder {
  explicit Embedder(const Config& settings) : encoder(settings) {}

  Embed<P, D> embed(const Context<D>& context, Pooling pooling) const {
    return [this, &context, pooling](const auto& ids) { return pooled(encoder(TokenBatch(context, ids)), pooling); };
  }

  Loss<D> loss(const Context<D>& context, const Batch& batch, const EmbedderSettings& settings) const {
    const auto all = embed_in_parts(context, embed(context, settings.pooling), batch, settings.texts_in_row);
    return in_batch_loss(cast<Wide>(all), batch, settings);
  }

  const Config& config() const { return encoder.config(); }
  void visit(auto&& f) { f("", encoder); }

  typename Config::template Encoder<P, D, Wide> encoder;
};

template <class Config>
struct Parts : EncoderParts<Config> {
  template <class P, class D, class Wide>
  using Model = Embedder<Config, P, D, Wide>;

  template <class D>
  static Loss<D> loss(const Context<D>& context, const auto& model, const EncoderSpec<Config>& spec,
                      const Batch& batch) {
    return model.loss(context, batch, std::any_cast<EmbedderSettings>(spec.of_task));
  }

  template <class D>
  static Outputs outputs(const Context<D>& context, const auto& model, const EncoderSpec<Config>& spec,
                         const Batch& batch) {
    return {.embeddings =
                on_host(model.embed(context, std::any_cast<EmbedderSettings>(spec.of_task).pooling)(batch.ids))};
  }
};

}  // namespace halfstep::detail::tasks::embedding_task
