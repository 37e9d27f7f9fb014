#pragma once

#include <halfstep/data/text_dataset.hpp>
#include <halfstep/models/bert/bert.hpp>
#include <halfstep/models/output_layer.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

namespace halfstep {
namespace detail {

template <class P>
bool needs_output_layer(const BertConfig& config) {
  return config.problem == Problem::regression && sizeof(typename P::compute) == 2;
}

/// `output`, if there is one, stands in for the model's last layer.
template <class P, class D, class Wide>
HostTensor<float> predict_with(const Context<D>& context, const BertClassifier<P, D, Wide>& model,
                               const std::optional<OutputLayer>& output, const TextDataset& data, Index batch) {
  require(batch > 0, "predict: the batch must be positive, but is ", batch);
  const auto mode = context.evaluation();
  const auto of_own_batches = [&] {
    const auto [start, count] = context.replicas().share(ceil_div(data.size(), batch));
    std::vector<float> values;
    for (Index first = start * batch; first < (start + count) * batch; first += batch) {
      std::vector<Index> rows(std::min(batch, data.size() - first));
      std::iota(rows.begin(), rows.end(), first);
      const TextDataset::Batch texts = data.batch(rows);
      const TokenBatch<D> tokens(context, texts.ids, texts.type_ids);
      const auto part = output ? (*output)(model.features(tokens).template to_vector<float>())
                               : model(tokens).template to_vector<float>();
      values.insert(values.end(), part.begin(), part.end());
    }
    return values;
  };
  HostTensor<float> logits{{data.size(), std::ssize(model.config().labels)}, context.replicas().gather(of_own_batches)};
  return scores_from(std::move(logits), model.config().problem, precision_name<P>());
}

}  // namespace detail

struct PredictOptions {
  /// Texts per forward pass.
  Index batch = 32;
};

/// Scores [texts, labels] in evaluation mode: the classes' probabilities, each label's own, or the predicted numbers,
/// as the model's `problem` says. With replicas, all ranks call it and share the work.
template <class P, class D, class Wide>
HostTensor<float> predict(const Context<D>& context, const BertClassifier<P, D, Wide>& model, const TextDataset& data,
                          const PredictOptions& options = {}) {
  std::optional<detail::OutputLayer> output;
  if (detail::needs_output_layer<P>(model.config())) output = detail::output_layer(model.output());
  return detail::predict_with(context, model, output, data, options.batch);
}

}  // namespace halfstep
