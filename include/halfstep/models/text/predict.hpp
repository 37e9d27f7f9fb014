#pragma once

#include <halfstep/data/text_dataset.hpp>
#include <halfstep/models/output_layer.hpp>
#include <halfstep/models/text/pretrained.hpp>
#include <halfstep/ops/token_batch.hpp>

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

namespace halfstep {
namespace detail {

template <class P>
bool needs_output_layer(Problem problem) {
  return problem == Problem::regression && sizeof(typename P::compute) == 2;
}

/// `output`, if there is one, stands in for the model's last layer.
template <class Model, class D>
std::vector<float> logits_of(const Model& model, const std::optional<OutputLayer>& output,
                             const TokenBatch<D>& tokens) {
  if (output) return (*output)(model.features(tokens).template to_vector<float>());
  return model(tokens).template to_vector<float>();
}

/// `logits` takes a TokenBatch to the outputs of the model with that config.
template <class P, class D>
HostTensor<float> predict_with(const Context<D>& context, const auto& config, const auto& logits,
                               const TextDataset& data, Index batch) {
  require(batch > 0, "predict: the batch must be positive, but is ", batch);
  const auto mode = context.evaluation();
  const auto of_own_batches = [&] {
    const auto [start, count] = context.replicas().share(ceil_div(data.size(), batch));
    std::vector<float> values;
    for (Index first = start * batch; first < (start + count) * batch; first += batch) {
      std::vector<Index> rows(std::min(batch, data.size() - first));
      std::iota(rows.begin(), rows.end(), first);
      const TextDataset::Batch texts = data.batch(rows);
      const std::vector<float> part = logits(TokenBatch<D>(context, texts.ids, texts.type_ids));
      values.insert(values.end(), part.begin(), part.end());
    }
    return values;
  };
  HostTensor<float> all{{data.size(), std::ssize(config.labels)}, context.replicas().gather(of_own_batches)};
  return scores_from(std::move(all), config.problem, precision_name<P>());
}

template <class P, class D>
P policy_of(const Linear<P, D>& layer);

}  // namespace detail

/// For `predict`.
struct PredictOptions {
  /// Texts per forward pass.
  Index batch = 32;
};

/// A classifier's scores [texts, labels] in evaluation mode: the classes' probabilities, each label's own, or the
/// predicted numbers, as the model's `problem` says. With replicas, all ranks call it and share the work.
///
/// In 16 bits it computes a regression's last layer in float, since bf16 would round 2005 and 2011 alike to 2008. The
/// model's own `model(batch)` has the compute type's digits.
template <class D, detail::HasTextConfig Model>
HostTensor<float> predict(const Context<D>& context, const Model& model, const TextDataset& data,
                          const PredictOptions& options = {}) {
  using P = decltype(detail::policy_of(model.output()));
  std::optional<detail::OutputLayer> output;
  if (detail::needs_output_layer<P>(model.config().problem)) output = detail::output_layer(model.output());
  const auto logits = [&](const TokenBatch<D>& tokens) { return detail::logits_of(model, output, tokens); };
  return detail::predict_with<P>(context, model.config(), logits, data, options.batch);
}

}  // namespace halfstep
