#pragma once

#include <halfstep/tensor/tensor.hpp>
#include <halfstep/text/encoding.hpp>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace halfstep {
namespace detail {
struct StoredTokenizer;
}

/// Turns text into the ids and offsets that Hugging Face's tokenizers give. It never changes once made, so copies are
/// cheap and any number of threads may share one.
class Tokenizer {
 public:
  /// Reads a model folder's tokenizer.json, or else its vocab.txt. A stage that is not supported is an error.
  static Tokenizer load(const std::filesystem::path& folder);

  /// The same, but for one case: a fine-tuned model with a cased vocabulary and no `do_lower_case`. Its head has only
  /// seen lower case, so `load` lower-cases as transformers does. This keeps the capitals.
  static Tokenizer load_for_training(const std::filesystem::path& folder);

  /// An uncased WordPiece tokenizer for a model trained from scratch, with at most `max_size` tokens: BERT's five
  /// special ones, the most frequent words, and characters if some words do not fit. The texts' order does not matter.
  static Tokenizer from_texts(const std::vector<std::string>& texts, Index max_size);

  /// A copy that also finds these tokens, each as a whole, in the normalized text. New ones get the next ids, in order.
  [[nodiscard]] Tokenizer with_tokens(const std::vector<std::string>& tokens) const;

  /// The same for markers such as "[Table]", which are sought in the raw text, before it is normalized.
  [[nodiscard]] Tokenizer with_special_tokens(const std::vector<std::string>& tokens) const;

  Encoding encode(std::string_view text, const EncodeOptions& options = {}) const;

  /// Two texts in the model's template for a pair. To fit `max_length`, the longer one is cut first.
  Encoding encode_pair(std::string_view first, std::string_view second, const EncodeOptions& options = {}) const;

  /// One encoding for each text, made on `options.threads` threads.
  std::vector<Encoding> encode_batch(std::span<const std::string> texts, const EncodeOptions& options = {}) const;

  std::vector<Encoding> encode_pair_batch(std::span<const std::string> firsts, std::span<const std::string> seconds,
                                          const EncodeOptions& options = {}) const;

  /// For each pair, the whole first text with as many windows on the second as it takes to cover that within
  /// `max_length`. Neighbouring windows share `overlap` tokens, which transformers calls the stride.
  std::vector<std::vector<Encoding>> encode_windows(std::span<const std::string> firsts,
                                                    std::span<const std::string> seconds, std::int64_t overlap,
                                                    const EncodeOptions& options) const;

  /// The largest id plus one: the rows that an embedding table needs.
  std::int64_t size() const;

  /// Valid while any copy of the tokenizer lives. Empty for an id that the vocabulary skips.
  std::string_view token(std::int32_t id) const;

  /// The id of a token as the vocabulary spells it, if it is there.
  std::optional<std::int32_t> find(std::string_view token) const;

  /// Writes tokenizer.json and tokenizer_config.json, creating the folder if need be. They replace the files of any
  /// other tokenizer there, all at once.
  void save(const std::filesystem::path& folder) const;

 private:
  friend detail::Access;

  explicit Tokenizer(detail::StoredTokenizer stored);

  Tokenizer with_added(const char* caller, const std::vector<std::string>& tokens, bool special) const;

  std::shared_ptr<const detail::StoredTokenizer> state_;
};

namespace detail {

/// It lower-cases unless the settings forbid that, whatever the vocabulary.
Tokenizer load_tokenizer_as_transformers(const std::filesystem::path& folder);

}  // namespace detail
}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TEXT
#include <halfstep/text/tokenizer.ipp>
#endif
