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
///
/// A text must be UTF-8, and may have 128 MiB. A BPE model without an unknown token drops the characters that it lacks,
/// as `tokenizers` does. These cases differ from `transformers` on purpose:
/// - Without `do_lower_case`, it lower-cases even if more than 1% of the vocabulary has capitals. For such a vocabulary
///   we follow tokenizer.json. If that does not say either, see `load_for_training`. Saving records the choice.
/// - For `GPT2Tokenizer` and `LlamaTokenizer`, version 5 drops stages that the model was trained with, such as
///   SmolLM2's `Digits`. We keep them, and save the class as `PreTrainedTokenizerFast`, for which it keeps them too.
/// - After the first window, `tokenizers` gives XLM-R's second text the type 1, which that model lacks. Here every
///   window has the template's type ids.
class Tokenizer {
 public:
  /// Reads a model folder's tokenizer.json, or else its vocab.txt. A stage that is not supported is an error.
  ///
  /// Added tokens keep their `normalized`, `single_word`, `lstrip` and `rstrip` flags. The file's padding and
  /// truncation are ignored. The class is `tokenizer_class`, or else that of config.json's `model_type`. These classes
  /// build their stages from tokenizer_config.json, even where tokenizer.json disagrees:
  /// - BERT, DistilBERT and MPNet read `do_lower_case`, `strip_accents` and `tokenize_chinese_chars`.
  /// - RoBERTa reads `add_prefix_space` and `trim_offsets`.
  /// - XLM-R reads `add_prefix_space`, and XLNet `do_lower_case` and `unk_id`. Both keep a `Precompiled` normalizer.
  ///
  /// With no class and another `model_type`, tokenizer.json is followed as it stands.
  static Tokenizer load(const std::filesystem::path& folder);

  /// The same, but for one case: a fine-tuned model with a cased vocabulary and no `do_lower_case`. Its head has only
  /// seen lower case, so `load` lower-cases as transformers does. This keeps the capitals.
  static Tokenizer load_for_training(const std::filesystem::path& folder);

  /// An uncased WordPiece tokenizer for a model trained from scratch, with at most `max_size` tokens: BERT's five
  /// special ones, the most frequent words, and characters if some words do not fit. The texts' order does not matter.
  static Tokenizer from_texts(const std::vector<std::string>& texts, Index max_size);

  /// A copy that also finds these tokens, each as a whole, in the normalized text. New ones get the next ids, in order.
  ///
  /// No two may become the same when they are normalized. Raise the model's `config.vocabulary` to the copy's `size()`,
  /// and `load_pretrained` starts the new rows.
  [[nodiscard]] Tokenizer with_tokens(const std::vector<std::string>& tokens) const;

  /// The same for markers such as "[Table]", which are sought in the raw text, before it is normalized.
  [[nodiscard]] Tokenizer with_special_tokens(const std::vector<std::string>& tokens) const;

  /// One text in the model's template.
  Encoding encode(std::string_view text, const EncodeOptions& options = {}) const;

  /// Two texts in the model's template for a pair. To fit `max_length`, the longer one is cut first.
  Encoding encode_pair(std::string_view first, std::string_view second, const EncodeOptions& options = {}) const;

  /// One encoding for each text, made on `options.threads` threads. An error names the first bad row.
  std::vector<Encoding> encode_batch(std::span<const std::string> texts, const EncodeOptions& options = {}) const;

  std::vector<Encoding> encode_pair_batch(std::span<const std::string> firsts, std::span<const std::string> seconds,
                                          const EncodeOptions& options = {}) const;

  /// For each pair, the whole first text with as many windows on the second as it takes to cover that within
  /// `max_length`. Neighbouring windows share `overlap` tokens, which transformers calls the stride. A pair that needs
  /// several windows is an error if its first text and the overlap leave no room.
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
  /// other tokenizer there, all at once. It also writes vocab.txt, or vocab.json and merges.txt, where the model has
  /// such files.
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
