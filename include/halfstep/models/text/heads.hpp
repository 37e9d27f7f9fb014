#pragma once

#include <halfstep/models/text/text_config.hpp>
#include <halfstep/nn/dropout.hpp>
#include <halfstep/nn/linear.hpp>

#include <optional>

// What the heads of all architectures share.
namespace halfstep {

/// What a model for questions gives.
template <class P, class D = Cpu>
struct SpanLogits {
  /// Sequences of [tokens, 2]: for the answer's first token and for its last.
  Activation<P, D> span;
  /// [sequences, answer types], if there are any.
  std::optional<Activation<P, D>> type{};
};

namespace detail {

/// The outputs of the classifier `model`.
inline Index label_count(const char* model, const std::vector<std::string>& labels, Problem problem) {
  require(!labels.empty(), model, ": the configuration names no labels");
  require(labels.size() > 1 || problem != Problem::single_label, model,
          ": one label leaves no classes to pick from; set the problem to regression or multi_label");
  return std::ssize(labels);
}

inline const SpanHead& span_head_of(const char* model, const std::optional<SpanHead>& head) {
  if (!head) fail(model, ": the configuration has no span_head");
  return *head;
}

inline void require_length(Index longest, Index max_tokens) {
  require(longest <= max_tokens, "the model has ", max_tokens, " positions for tokens, but a sequence has ", longest,
          " tokens");
}

/// The last layers of a model for questions.
template <class P, class D>
class SpanLayers {
 public:
  SpanLayers(const SpanHead& head, Index width, const Initializer& initializer, const char* name = "qa_outputs")
      : name_(name), dropout_(head.dropout), span_(width, 2, {.initializer = initializer}) {
    if (!head.answer_types.empty())
      type_.emplace(width, std::ssize(head.answer_types), LinearOptions{.initializer = initializer});
  }

  /// `pool` picks the token that tells each sequence's answer type.
  SpanLogits<P, D> operator()(const Activation<P, D>& tokens, const auto& pool) const {
    const auto kept = dropout_(tokens);
    SpanLogits<P, D> logits{.span = span_(kept)};
    if (type_) logits.type = (*type_)(pool(kept));
    return logits;
  }

  void visit(auto&& f) {
    f(name_, span_);
    f(answer_type_layer, type_);
  }

 private:
  const char* name_;
  Dropout dropout_;
  Linear<P, D> span_;
  std::optional<Linear<P, D>> type_;
};

}  // namespace detail
}  // namespace halfstep
