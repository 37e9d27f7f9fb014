#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/models/text/predict.hpp>
#include <halfstep/models/text_models.hpp>

#include <algorithm>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace halfstep {

/// For `TextClassifier`.
struct TextClassifierOptions {
  /// Longer texts are cut. 0 takes the length that the model was trained with, or else all the tokens that it can.
  Index max_length = 0;
  /// Texts per forward pass.
  Index batch = 32;
  /// For each calling thread's context. When many threads call, set `threads` to 1.
  ContextOptions context{};
};

/// From strings to scores with a fine-tuned model. Any number of threads may call one at the same time. It opens the
/// architectures of `Configs`, or without any, all of the library's own. It holds the weights once, in the compute
/// type. A model of pairs refuses single texts.
template <class P, class D = Cpu, TextArchitecture... Configs>
class TextClassifier {
 public:
  explicit TextClassifier(const std::string& name_or_folder, const TextClassifierOptions& options = {})
      : TextClassifier(options, detail::fetch_one_of(Models::formats(), name_or_folder, {.log = options.context.log})) {
  }

  const std::vector<std::string>& labels() const { return config_.labels; }

  Problem problem() const { return config_.problem; }

  /// [texts, labels], as `predict` gives them.
  HostTensor<float> operator()(const std::vector<std::string>& texts) const {
    detail::require(!config_.pairs,
                    "TextClassifier: this model was trained on pairs of texts, so it needs the second ones too");
    return scores(tokenizer_.encode_batch(texts, encoding()));
  }

  /// The same for pairs of texts.
  HostTensor<float> operator()(const std::vector<std::string>& firsts, const std::vector<std::string>& seconds) const {
    return scores(tokenizer_.encode_pair_batch(firsts, seconds, encoding()));
  }

 private:
  using Logits = std::function<std::vector<float>(const TokenBatch<D>&)>;

  template <class... Known>
  struct ModelsOf {
    static detail::TextFormats formats() { return detail::text_formats<Known...>; }
    static void load(TextClassifier& self, const std::filesystem::path& folder) { (self.load_if<Known>(folder), ...); }
  };
  using Models =
      std::conditional_t<sizeof...(Configs) == 0, detail::WithOwnArchitectures<ModelsOf>, ModelsOf<Configs...>>;

  TextClassifier(TextClassifierOptions options, const std::filesystem::path& folder)
      : options_(std::move(options)),
        tokenizer_(Tokenizer::load(folder)),
        config_(detail::read_text_config(folder, Models::formats())) {
    detail::require(!config_.labels.empty(), folder.string(), " has no head for whole texts; fine-tune it first");
    const Index positions = config_.info.max_tokens;
    detail::require(options_.batch > 0 && options_.max_length >= 0 && options_.max_length <= positions,
                    "TextClassifier: needs a positive batch and a max_length of at most ", positions, ", but got ",
                    options_.batch, " and ", options_.max_length);
    if (options_.max_length == 0) options_.max_length = config_.max_length;
    if (options_.max_length == 0) options_.max_length = positions;
    options_.context.inference = true;
    Models::load(*this, folder);
  }

  template <class Config>
  void load_if(const std::filesystem::path& folder) {
    if (config_.format != &detail::text_format<Config>) return;
    const auto model =
        std::make_shared<typename Config::template Classifier<P, D, P>>(detail::typed_config<Config>(config_));
    load_pretrained(idle_.emplace_back(options_.context), *model, folder);
    std::optional<detail::OutputLayer> output;
    if (detail::needs_output_layer<P>(config_.problem)) output = detail::read_output_layer(config_, folder);
    logits_ = [model, output](const TokenBatch<D>& tokens) { return detail::logits_of(*model, output, tokens); };
  }

  /// A caller with an executor wants no threads of ours.
  EncodeOptions encoding() const {
    return {.max_length = options_.max_length, .threads = options_.context.executor ? 1 : options_.context.threads};
  }

  HostTensor<float> scores(std::vector<Encoding> texts) const {
    detail::fill_empty(texts, config_.info);
    const Context<D> context = borrow();
    HostTensor<float> result =
        detail::predict_with<P>(context, config_, logits_, TextDataset(std::move(texts)), options_.batch);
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
  detail::AnyTextConfig config_;
  Logits logits_;
  mutable std::mutex mutex_;
  mutable std::vector<Context<D>> idle_;
};

}  // namespace halfstep
