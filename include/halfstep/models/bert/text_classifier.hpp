#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/models/bert/predict.hpp>
#include <halfstep/models/bert/pretrained.hpp>

#include <algorithm>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace halfstep {

struct TextClassifierOptions {
  /// Longer texts are cut. 0 takes the length that the model was trained with, or else all the tokens that it can.
  Index max_length = 0;
  /// Texts per forward pass.
  Index batch = 32;
  /// For each calling thread's context. When many threads call, set `threads` to 1.
  ContextOptions context{};
};

/// From strings to scores with a fine-tuned model. Any number of threads may call one at the same time.
template <class P, class D = Cpu>
class TextClassifier {
 public:
  explicit TextClassifier(const std::string& name_or_folder, const TextClassifierOptions& options = {})
      : TextClassifier(options, fetch_text_model(name_or_folder, {.log = options.context.log})) {}

  const std::vector<std::string>& labels() const { return model_.config().labels; }

  Problem problem() const { return model_.config().problem; }

  /// [texts, labels], as `predict` gives them.
  HostTensor<float> operator()(const std::vector<std::string>& texts) const {
    detail::require(!model_.config().pairs,
                    "TextClassifier: this model was trained on pairs of texts, so it needs the second ones too");
    return scores(tokenizer_.encode_batch(texts, encoding()));
  }

  /// The same for pairs of texts.
  HostTensor<float> operator()(const std::vector<std::string>& firsts, const std::vector<std::string>& seconds) const {
    return scores(tokenizer_.encode_pair_batch(firsts, seconds, encoding()));
  }

 private:
  TextClassifier(TextClassifierOptions options, const std::filesystem::path& folder)
      : options_(std::move(options)), tokenizer_(Tokenizer::load(folder)), model_(classifier_config(folder)) {
    const Index positions = model_.config().max_tokens();
    detail::require(options_.batch > 0 && options_.max_length >= 0 && options_.max_length <= positions,
                    "TextClassifier: needs a positive batch and a max_length of at most ", positions, ", but got ",
                    options_.batch, " and ", options_.max_length);
    if (options_.max_length == 0) options_.max_length = model_.config().max_length;
    if (options_.max_length == 0) options_.max_length = positions;
    options_.context.inference = true;
    load_pretrained(idle_.emplace_back(options_.context), model_, folder);
    if (detail::needs_output_layer<P>(model_.config())) output_ = detail::read_output_layer(model_.config(), folder);
  }

  static BertConfig classifier_config(const std::filesystem::path& folder) {
    BertConfig config = read_bert_config(folder);
    detail::require(!config.labels.empty(), folder.string(), " has no head for whole texts; fine-tune it first");
    return config;
  }

  /// A caller with an executor wants no threads of ours.
  EncodeOptions encoding() const {
    return {.max_length = options_.max_length, .threads = options_.context.executor ? 1 : options_.context.threads};
  }

  HostTensor<float> scores(std::vector<Encoding> texts) const {
    const Context<D> context = borrow();
    HostTensor<float> result =
        detail::predict_with(context, model_, output_, TextDataset(std::move(texts)), options_.batch);
    const std::lock_guard lock(mutex_);
    idle_.push_back(context);
    return result;
  }

  Context<D> borrow() const {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return Context<D>(options_.context);
    Context<D> context = idle_.back();
    idle_.pop_back();
    return context;
  }

  TextClassifierOptions options_;
  Tokenizer tokenizer_;
  BertClassifier<P, D> model_;
  std::optional<detail::OutputLayer> output_;
  mutable std::mutex mutex_;
  mutable std::vector<Context<D>> idle_;
};

}  // namespace halfstep
