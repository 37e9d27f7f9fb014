#pragma once

#include <halfstep/text/added_tokens.hpp>
#include <halfstep/text/aligned_text.hpp>
#include <halfstep/text/bpe.hpp>
#include <halfstep/text/normalizer.hpp>
#include <halfstep/text/pre_tokenizer.hpp>
#include <halfstep/text/template.hpp>
#include <halfstep/text/unigram.hpp>
#include <halfstep/text/vocabulary.hpp>
#include <halfstep/text/wordpiece.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace halfstep::detail {

using TokenizerModel = std::variant<WordPiece, Bpe, Unigram>;

/// The stages of a tokenizer, in the order in which text passes through them.
class TokenizerPipeline {
 public:
  /// The memory of one thread, kept from text to text.
  struct Scratch {
    std::vector<std::int32_t> origins;
    std::vector<TextBuffer> normalizer;
    std::vector<PreTokenizer::Scratch> pre_tokenizer;
    std::vector<Piece> pieces;
    std::string wordpiece;
    Bpe::Scratch bpe;
    std::vector<Unigram::Path> unigram;
  };

  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  TokenizerModel model;
  PostProcessor post_processor;

  /// As in tokenizer.json.
  const char* model_name() const { return std::array{"WordPiece", "BPE", "Unigram"}[model.index()]; }

  const Vocabulary& vocabulary() const {
    return std::visit([](const auto& chosen) -> const Vocabulary& { return chosen.vocabulary; }, model);
  }

  /// Gives the token its id, as the `tokenizers` library does: the model's if it has one, else the next free one. The
  /// normalizer and the model must be final by now. A token that was added before stays as it is.
  std::int32_t add_token(AddedToken token) {
    if (const auto known = added_ids_.find(token.content)) return *known;
    token.id = vocabulary().find(token.content).value_or(end_id());
    added_ids_.set(token.content, token.id);
    added_.push_back(token);
    if (token.normalized) {
      std::vector<TextBuffer> buffers;
      in_normalized_text_.add(normalizer({token.content}, buffers).bytes, token);
    } else {
      in_raw_text_.add(token.content, token);
    }
    return token.id;
  }

  /// The added token that a text becomes as a whole once it is normalized, or null.
  const AddedToken* find_normalized(std::string_view text) const {
    std::vector<TextBuffer> buffers;
    return in_normalized_text_.find(normalizer({text}, buffers).bytes);
  }

  bool was_added(std::string_view token) const { return added_ids_.find(token).has_value(); }
  const std::vector<AddedToken>& added_tokens() const { return added_; }

  /// The largest id plus one.
  std::int32_t end_id() const { return std::max(vocabulary().end_id(), added_ids_.end_id()); }

  std::string_view token(std::int32_t id) const {
    return id < vocabulary().end_id() ? vocabulary().token(id) : added_ids_.token(id);
  }

  std::optional<std::int32_t> find(std::string_view token) const {
    const auto added = added_ids_.find(token);
    return added ? added : vocabulary().find(token);
  }

  /// Replaces `tokens` with the first `kept` of valid UTF-8, and returns how many it has in all.
  std::size_t encode(std::string_view text, bool offsets, std::size_t kept, Scratch& scratch,
                     std::vector<TextToken>& tokens) const {
    tokens.clear();
    std::size_t count = 0;
    const auto emit = [&](std::int32_t id, const AlignedText& covered, bool added) {
      if (count++ >= kept) return;
      TextToken& made = tokens.emplace_back();
      made.id = id;
      if (!offsets) return;
      made.span = {covered.origin(0), covered.origin(covered.size() - 1) + 1};
      if (post_processor.trim_offsets) count_outer_spaces(added ? covered.bytes : token(id), made);
    };
    const auto on_added = [&](std::int32_t id, const AlignedText& covered) { emit(id, covered, true); };
    const auto on_word = [&](const AlignedText& word) {
      spell(word.bytes, scratch);
      std::size_t start = 0;
      for (const Piece& piece : scratch.pieces) {
        emit(piece.id, word.slice(start, piece.end), false);
        start = piece.end;
      }
    };
    const auto on_normalized = [&](const AlignedText& part) { pre_tokenizer(part, scratch.pre_tokenizer, on_word); };
    const auto on_raw = [&](const AlignedText& part) {
      in_normalized_text_.split(normalizer(part, scratch.normalizer), on_normalized, on_added);
    };
    const bool aligned = offsets || pre_tokenizer.needs_origins;
    in_raw_text_.split({text, aligned ? number_characters(text, scratch.origins) : nullptr}, on_raw, on_added);
    return count;
  }

 private:
  static const std::int32_t* number_characters(std::string_view text, std::vector<std::int32_t>& origins) {
    origins.resize(text.size());
    std::int32_t character = -1;
    for (std::size_t at = 0; at < text.size(); ++at) {
      character += unicode::is_continuation(text[at]) ? 0 : 1;
      origins[at] = character;
    }
    return origins.data();
  }

  static void count_outer_spaces(std::string_view text, TextToken& token) {
    const auto is_space = [](char32_t c) { return c == ByteLevel::visible_space || unicode::is_space(c); };
    for (std::size_t at = 0; at < text.size() && is_space(unicode::next(text, at));) ++token.leading_spaces;
    for (std::size_t at = text.size(); at > 0 && is_space(unicode::previous(text, at));) ++token.trailing_spaces;
  }

  void spell(std::string_view word, Scratch& scratch) const {
    scratch.pieces.clear();
    if (const auto* bpe = std::get_if<Bpe>(&model)) return bpe->encode(word, scratch.pieces, scratch.bpe);
    if (const auto* unigram = std::get_if<Unigram>(&model))
      return unigram->encode(word, scratch.pieces, scratch.unigram);
    std::get<WordPiece>(model).encode(word, scratch.pieces, scratch.wordpiece);
  }

  std::vector<AddedToken> added_;
  Vocabulary added_ids_;
  AddedTokenFinder in_raw_text_;
  AddedTokenFinder in_normalized_text_;
};

}  // namespace halfstep::detail
