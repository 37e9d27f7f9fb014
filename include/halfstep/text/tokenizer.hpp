#pragma once

#include <halfstep/io/strings.hpp>
#include <halfstep/tensor/error.hpp>
#include <halfstep/text/pipeline.hpp>
#include <halfstep/text/tokenizer_folder.hpp>
#include <halfstep/text/wordpiece.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace halfstep {

struct Encoding {
  std::vector<std::int32_t> ids;
  std::vector<std::int32_t> type_ids;  ///< One for each id.
};

struct EncodeOptions {
  std::int64_t max_length = 0;  ///< Counts the special tokens, which are kept; the text loses its end. 0: no limit.
  bool special_tokens = true;   ///< Whether to add the model's own, such as [CLS] and [SEP].
};

/// Turns text into the ids that Hugging Face's tokenizers give. It never changes once made, so copies are cheap and
/// any number of threads may share one.
class Tokenizer {
 public:
  /// Reads a model folder's tokenizer.json, or else its vocab.txt. A stage that is not supported is an error.
  static Tokenizer load(const std::filesystem::path& folder) {
    return Tokenizer(detail::TokenizerReader(folder).read());
  }

  /// An uncased WordPiece tokenizer for a model trained from scratch, with at most `max_size` tokens: BERT's five
  /// special ones, the most frequent words, and characters if some words do not fit. The texts' order does not matter.
  static Tokenizer from_texts(const std::vector<std::string>& texts, std::size_t max_size) {
    if (max_size <= detail::bert_special_tokens.size()) {
      detail::fail("Tokenizer::from_texts: max_size must leave room beside the 5 special tokens, got ", max_size);
    }
    detail::StoredTokenizer stored;
    detail::TokenizerPipeline& pipeline = stored.pipeline;
    for (const auto& [key, token] : detail::bert_special_tokens) {
      stored.settings[key] = token;
      pipeline.model.vocabulary.set(token, pipeline.end_id());
      pipeline.add_token({token});
    }
    detail::set_unknown_token(pipeline.model, "[UNK]", "Tokenizer::from_texts");
    detail::use_bert_template(stored, "Tokenizer::from_texts");

    detail::WordCounts words;
    for (std::size_t i = 0; i < texts.size(); ++i) {
      if (const auto at = detail::find_invalid_utf8(texts[i]); at != std::string::npos) {
        detail::fail("Tokenizer::from_texts: text ", i, " has invalid UTF-8 at byte ", at + 1);
      }
      pipeline.pre_tokenizer(pipeline.normalizer(texts[i]), [&](std::string_view word) { ++words[std::string(word)]; });
    }
    detail::add_frequent_tokens(pipeline.model, words, std::min<std::size_t>(max_size, detail::Vocabulary::max_id));
    return Tokenizer(std::move(stored));
  }

  Encoding encode(std::string_view text, const EncodeOptions& options = {}) const {
    const detail::TokenizerPipeline& pipeline = stored_->pipeline;
    const auto specials = static_cast<std::int64_t>(options.special_tokens ? pipeline.frame.special_tokens() : 0);
    if (options.max_length != 0 && options.max_length < specials) {
      detail::fail("Tokenizer::encode: max_length must be 0 or hold the ", specials, " special tokens, got ",
                   options.max_length);
    }
    if (const auto at = detail::find_invalid_utf8(text); at != std::string_view::npos) {
      detail::fail("Tokenizer::encode: the text has invalid UTF-8 at byte ", at + 1);
    }
    Encoding encoding{pipeline.encode(text), {}};
    if (options.max_length != 0) {
      encoding.ids.resize(std::min(encoding.ids.size(), static_cast<std::size_t>(options.max_length - specials)));
    }
    encoding.type_ids.assign(encoding.ids.size(), pipeline.frame.text_type_id);
    if (options.special_tokens) pipeline.frame.apply(encoding.ids, encoding.type_ids);
    return encoding;
  }

  /// The largest id plus one: the rows that an embedding table needs.
  std::int64_t size() const { return stored_->pipeline.end_id(); }

  /// Valid while any copy of the tokenizer lives. Empty for an id that the vocabulary skips.
  std::string_view token(std::int32_t id) const {
    if (id < 0 || id >= size()) detail::fail("Tokenizer::token: the id must be from 0 to ", size() - 1, ", got ", id);
    return stored_->pipeline.token(id);
  }

  /// Writes tokenizer.json and tokenizer_config.json, creating the folder if need be.
  void save(const std::filesystem::path& folder) const { detail::write_tokenizer(*stored_, folder); }

 private:
  explicit Tokenizer(detail::StoredTokenizer stored)
      : stored_(std::make_shared<const detail::StoredTokenizer>(std::move(stored))) {}

  std::shared_ptr<const detail::StoredTokenizer> stored_;
};

}  // namespace halfstep
