#pragma once

#include <halfstep/io/hub.hpp>
#include <halfstep/models/pretrained.hpp>
#include <halfstep/ops/softmax.hpp>

#include <algorithm>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace halfstep {

/// Softmax in float whatever the policy, so that confident predictions still differ. Waits for the device.
template <class P, class D>
HostTensor<float> probabilities(const Activation<P, D>& logits) {
  HostTensor<float> result = logits.template to_host<float>();
  const Index classes = result.shape[-1];
  for (auto row = result.values.begin(); row != result.values.end(); row += classes) {
    const float largest = *std::max_element(row, row + classes);
    double total = 0;
    for (Index i = 0; i < classes; ++i) total += row[i] = std::exp(row[i] - largest);
    detail::require(detail::math::is_finite(total), "the logits of example ", (row - result.values.begin()) / classes,
                    " are not finite in ", precision_name<P>(), ": a weight is NaN, or an activation overflowed");
    for (Index i = 0; i < classes; ++i) row[i] = static_cast<float>(row[i] / total);
  }
  return result;
}

struct TextClassifierOptions {
  /// Longer texts are cut. 0 takes as many tokens as the model has positions.
  Index max_length = 0;
  /// Texts per forward pass.
  Index batch = 32;
  /// For each calling thread's context. When many threads call, set `threads` to 1.
  ContextOptions context{};
};

/// From strings to probabilities with a fine-tuned model. Any number of threads may call one at the same time.
template <class P, class D = Cpu>
class TextClassifier {
 public:
  explicit TextClassifier(const std::string& name_or_folder, const TextClassifierOptions& options = {})
      : TextClassifier(options, fetch_model(name_or_folder, {.log = options.context.log})) {}

  const std::vector<std::string>& labels() const { return model_.config().labels; }

  /// [texts, labels].
  HostTensor<float> operator()(const std::vector<std::string>& texts) const {
    const Context<D> context = borrow();
    HostTensor<float> result{{std::ssize(texts), std::ssize(labels())}};
    for (Index first = 0; first < std::ssize(texts); first += options_.batch) {
      typename TokenBatch<D>::Sequences ids;
      for (Index i = first; i < std::min<Index>(std::ssize(texts), first + options_.batch); ++i) {
        ids.push_back(tokenizer_.encode(texts[i], {.max_length = options_.max_length}).ids);
      }
      const auto part = probabilities(model_(TokenBatch<D>(context, ids))).values;
      result.values.insert(result.values.end(), part.begin(), part.end());
    }
    const std::lock_guard lock(mutex_);
    idle_.push_back(context);
    return result;
  }

 private:
  TextClassifier(TextClassifierOptions options, const std::filesystem::path& folder)
      : options_(std::move(options)), tokenizer_(Tokenizer::load(folder)), model_(classifier_config(folder)) {
    const Index positions = model_.config().positions;
    detail::require(options_.batch > 0 && options_.max_length >= 0 && options_.max_length <= positions,
                    "TextClassifier: needs a positive batch and a max_length of at most ", positions, ", but got ",
                    options_.batch, " and ", options_.max_length);
    if (options_.max_length == 0) options_.max_length = positions;
    options_.context.inference = true;
    load_pretrained(idle_.emplace_back(options_.context), model_, folder);
  }

  static BertConfig classifier_config(const std::filesystem::path& folder) {
    BertConfig config = read_bert_config(folder);
    detail::require(config.labels.size() > 1, folder.string(),
                    " has no head that picks one of several classes; fine-tune it first");
    return config;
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
  mutable std::mutex mutex_;
  mutable std::vector<Context<D>> idle_;
};

}  // namespace halfstep
