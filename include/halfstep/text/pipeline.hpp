#pragma once

#include <halfstep/text/added_tokens.hpp>
#include <halfstep/text/normalizer.hpp>
#include <halfstep/text/pre_tokenizer.hpp>
#include <halfstep/text/template.hpp>
#include <halfstep/text/vocabulary.hpp>
#include <halfstep/text/wordpiece.hpp>

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

namespace halfstep::detail {

/// The stages of a tokenizer, in the order in which text passes through them.
class TokenizerPipeline {
 public:
  BertNormalizer normalizer;
  BertPreTokenizer pre_tokenizer;
  WordPiece model;
  Template frame;

  /// Gives the token its id, as the `tokenizers` library does: the model's if it has one, else the next free one. The
  /// normalizer and the model must be final by now. A token that was added before stays as it is.
  std::int32_t add_token(AddedToken token) {
    if (const auto known = added_ids_.find(token.content)) return *known;
    token.id = model.vocabulary.find(token.content).value_or(end_id());
    added_ids_.set(token.content, token.id);
    added_.push_back(token);
    if (token.normalized) {
      in_normalized_text_.add(normalizer(token.content), token);
    } else {
      in_raw_text_.add(token.content, token);
    }
    return token.id;
  }

  const std::vector<AddedToken>& added_tokens() const { return added_; }

  /// The largest id plus one.
  std::int32_t end_id() const { return std::max(model.vocabulary.end_id(), added_ids_.end_id()); }

  std::string_view token(std::int32_t id) const {
    return id < model.vocabulary.end_id() ? model.vocabulary.token(id) : added_ids_.token(id);
  }

  /// The ids of valid UTF-8, without the template.
  std::vector<std::int32_t> encode(std::string_view text) const {
    std::vector<std::int32_t> ids;
    const auto on_token = [&](std::int32_t id) { ids.push_back(id); };
    const auto on_word = [&](std::string_view word) { model.encode(word, ids); };
    const auto on_normalized = [&](std::string_view part) { pre_tokenizer(part, on_word); };
    const auto on_raw = [&](std::string_view part) {
      in_normalized_text_.split(normalizer(part), on_normalized, on_token);
    };
    in_raw_text_.split(text, on_raw, on_token);
    return ids;
  }

 private:
  std::vector<AddedToken> added_;
  Vocabulary added_ids_;
  AddedTokenFinder in_raw_text_;
  AddedTokenFinder in_normalized_text_;
};

}  // namespace halfstep::detail
