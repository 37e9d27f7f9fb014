#pragma once

#include <halfstep/models/bert/bert.hpp>

namespace halfstep {
namespace detail {

/// What most architectures have between the encoder and the layer that tags.
template <class Config, class P, class D>
struct TokenHeadOf {
  struct type {
    explicit type(const Config& /*config*/) {}
    Activation<P, D> operator()(const Activation<P, D>& x) const { return x; }
    void visit(auto&& /*f*/) {}
  };
};

template <class Config, class P, class D>
requires requires { typename Config::template TokenHead<P, D>; }
struct TokenHeadOf<Config, P, D> {
  using type = typename Config::template TokenHead<P, D>;
};

}  // namespace detail

/// An architecture's encoder under the token classification head of `transformers`, with an output for each of
/// `config.tags`.
template <class Config, class P, class D = Cpu, class Wide = P>
class TokenClassifier {
  using Encoder = typename Config::template Encoder<P, D, Wide>;

 public:
  static constexpr bool tags_tokens = true;

  explicit TokenClassifier(const Config& config)
      : encoder(without_pooler(config)),
        info_(config.describe()),
        head_(config),
        classifier_(info_.width, tag_count(config), {.initializer = init::truncated_normal(0.02)}) {}

  /// Logits [tokens, tags], as sequences.
  Activation<P, D> operator()(const TokenBatch<D>& batch) const {
    return classifier_(dropout(head_(encoder(batch)), info_.tag_dropout));
  }

  const Config& config() const { return encoder.config(); }

  void visit(auto&& f) {
    f(info_.prefix.c_str(), encoder);
    f("head", head_);
    f(info_.tag_layer.c_str(), classifier_);
  }

  Encoder encoder;

 private:
  static Encoder without_pooler(const Config& config) {
    if constexpr (std::is_same_v<Config, BertConfig>) {
      return Encoder(config, BertOptions{.pooler = false});
    } else {
      return Encoder(config);
    }
  }

  static Index tag_count(const Config& config) {
    detail::require(config.tags.size() > 1, "TokenClassifier: the configuration needs at least two tags");
    return std::ssize(config.tags);
  }

  TextModelInfo info_;
  typename detail::TokenHeadOf<Config, P, D>::type head_;
  Linear<P, D> classifier_;
};

}  // namespace halfstep
