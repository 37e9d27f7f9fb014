#pragma once

#include <halfstep/io/strings.hpp>
#include <halfstep/tensor/error.hpp>
#include <halfstep/text/batch.hpp>
#include <halfstep/text/encoder.hpp>
#include <halfstep/text/encoding.hpp>
#include <halfstep/text/pipeline.hpp>
#include <halfstep/text/tokenizer_classes.hpp>
#include <halfstep/text/tokenizer_folder.hpp>
#include <halfstep/text/wordpiece.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace halfstep {

/// Turns text into the ids and offsets that Hugging Face's tokenizers give. It never changes once made, so copies are
/// cheap and any number of threads may share one.
class Tokenizer {
 public:
  /// Reads a model folder's tokenizer.json, or else its vocab.txt. A stage that is not supported is an error.
  static Tokenizer load(const std::filesystem::path& folder) {
    return Tokenizer(detail::TokenizerReader(folder).read());
  }

  /// An uncased WordPiece tokenizer for a model trained from scratch, with at most `max_size` tokens: BERT's five
  /// special ones, the most frequent words, and characters if some words do not fit. The texts' order does not matter.
  static Tokenizer from_texts(const std::vector<std::string>& texts, Index max_size) {
    if (max_size <= std::ssize(detail::bert_special_tokens)) {
      detail::fail("Tokenizer::from_texts: max_size must leave room beside the 5 special tokens, got ", max_size);
    }
    const std::string caller = "Tokenizer::from_texts";
    detail::StoredTokenizer stored;
    detail::TokenizerPipeline& pipeline = stored.pipeline;
    auto& model = std::get<detail::WordPiece>(pipeline.model);
    for (const auto& [key, token] : detail::bert_special_tokens) {
      model.vocabulary.set(token, pipeline.end_id());
      pipeline.add_token({token});
    }
    detail::use_class(detail::bert_class, stored, caller, caller);
    detail::use_class_template(detail::bert_class, stored, caller);

    detail::WordCounts words;
    detail::TokenizerPipeline::Scratch scratch;
    const auto count = [&](const detail::AlignedText& word) { ++words[std::string(word.bytes)]; };
    for (std::size_t i = 0; i < texts.size(); ++i) {
      if (const auto at = detail::find_invalid_utf8(texts[i]); at != std::string::npos) {
        detail::fail(caller, ": text ", i, " has invalid UTF-8 at byte ", at + 1);
      }
      pipeline.pre_tokenizer(pipeline.normalizer({texts[i]}, scratch.normalizer), scratch.pre_tokenizer, count);
    }
    detail::add_frequent_tokens(model, words, std::min<std::size_t>(max_size, detail::Vocabulary::max_id));
    return Tokenizer(std::move(stored));
  }

  /// A copy that also finds these tokens, each as a whole, in the normalized text. New ones get the next ids, in order.
  [[nodiscard]] Tokenizer with_tokens(const std::vector<std::string>& tokens) const {
    return with_added("Tokenizer::with_tokens", tokens, false);
  }

  /// The same for markers such as "[Table]", which are sought in the raw text, before it is normalized.
  [[nodiscard]] Tokenizer with_special_tokens(const std::vector<std::string>& tokens) const {
    return with_added("Tokenizer::with_special_tokens", tokens, true);
  }

  Encoding encode(std::string_view text, const EncodeOptions& options = {}) const {
    return detail::TextEncoder(stored_->pipeline, options, false, "Tokenizer::encode").encode(text);
  }

  /// Two texts in the model's template for a pair. To fit `max_length`, the longer one is cut first.
  Encoding encode_pair(std::string_view first, std::string_view second, const EncodeOptions& options = {}) const {
    return detail::TextEncoder(stored_->pipeline, options, true, "Tokenizer::encode_pair").encode(first, second);
  }

  /// One encoding for each text, made on `options.threads` threads.
  std::vector<Encoding> encode_batch(std::span<const std::string> texts, const EncodeOptions& options = {}) const {
    std::vector<Encoding> encodings(texts.size());
    for_each_row("Tokenizer::encode_batch", texts.size(), std::nullopt, options,
                 [&](detail::TextEncoder& encoder, std::size_t row) { encodings[row] = encoder.encode(texts[row]); });
    return encodings;
  }

  std::vector<Encoding> encode_pair_batch(std::span<const std::string> firsts, std::span<const std::string> seconds,
                                          const EncodeOptions& options = {}) const {
    std::vector<Encoding> encodings(firsts.size());
    for_each_row("Tokenizer::encode_pair_batch", firsts.size(), seconds.size(), options,
                 [&](detail::TextEncoder& encoder, std::size_t row) {
                   encodings[row] = encoder.encode(firsts[row], seconds[row]);
                 });
    return encodings;
  }

  /// For each pair, the whole first text with as many windows on the second as it takes to cover that within
  /// `max_length`. Neighbouring windows share `overlap` tokens, which transformers calls the stride.
  std::vector<std::vector<Encoding>> encode_windows(std::span<const std::string> firsts,
                                                    std::span<const std::string> seconds, std::int64_t overlap,
                                                    const EncodeOptions& options) const {
    detail::require(overlap >= 0, "Tokenizer::encode_windows: the overlap must not be negative, got ", overlap);
    std::vector<std::vector<Encoding>> windows(firsts.size());
    for_each_row("Tokenizer::encode_windows", firsts.size(), seconds.size(), options,
                 [&](detail::TextEncoder& encoder, std::size_t row) {
                   windows[row] = encoder.windows(firsts[row], seconds[row], static_cast<std::size_t>(overlap));
                 });
    return windows;
  }

  /// The largest id plus one: the rows that an embedding table needs.
  std::int64_t size() const { return stored_->pipeline.end_id(); }

  /// Valid while any copy of the tokenizer lives. Empty for an id that the vocabulary skips.
  std::string_view token(std::int32_t id) const {
    if (id < 0 || id >= size()) detail::fail("Tokenizer::token: the id must be from 0 to ", size() - 1, ", got ", id);
    return stored_->pipeline.token(id);
  }

  /// The id of a token as the vocabulary spells it, if it is there.
  std::optional<std::int32_t> find(std::string_view token) const { return stored_->pipeline.find(token); }

  /// Writes tokenizer.json and tokenizer_config.json, creating the folder if need be.
  void save(const std::filesystem::path& folder) const { detail::write_tokenizer(*stored_, folder); }

 private:
  explicit Tokenizer(detail::StoredTokenizer stored)
      : stored_(std::make_shared<const detail::StoredTokenizer>(std::move(stored))) {}

  Tokenizer with_added(const char* caller, const std::vector<std::string>& tokens, bool special) const {
    detail::StoredTokenizer stored = *stored_;
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      const std::string& token = tokens[i];
      if (const auto at = detail::find_invalid_utf8(token); at != std::string::npos) {
        detail::fail(caller, ": token ", i, " has invalid UTF-8 at byte ", at + 1);
      }
      if (token.empty()) detail::fail(caller, ": token ", i, " is empty");
      if (stored.pipeline.was_added(token)) continue;
      stored.pipeline.add_token({.content = token, .special = special, .normalized = !special});
      if (special) continue;
      const detail::AddedToken* found = stored.pipeline.find_normalized(token);
      if (found == nullptr) detail::fail(caller, ": token ", i, " is empty once it is normalized");
      // The `tokenizers` library would pick either of them, at random.
      if (found->content != token) {
        detail::fail(caller, ": ", token, " and ", found->content, " are the same once they are normalized");
      }
    }
    return Tokenizer(std::move(stored));
  }

  void for_each_row(const char* caller, std::size_t rows, std::optional<std::size_t> second_rows,
                    const EncodeOptions& options, const detail::RowEncoder& encode_row) const {
    if (second_rows.value_or(rows) != rows)
      detail::fail(caller, ": ", rows, " first texts, but ", *second_rows, " second");
    detail::require(options.threads >= 0, caller, ": threads must not be negative, got ", options.threads);
    detail::encode_rows({stored_->pipeline, options, second_rows.has_value(), caller}, rows, options.threads,
                        encode_row);
  }

  std::shared_ptr<const detail::StoredTokenizer> stored_;
};

}  // namespace halfstep
