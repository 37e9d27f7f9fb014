#pragma once

#include <cstdint>
#include <vector>

namespace halfstep {

/// A part of a text: from `begin` up to, but without, `end`.
struct TextSpan {
  std::int32_t begin = 0, end = 0;

  bool operator==(const TextSpan&) const = default;
};

/// What an encoding's offsets count. Tokens that share a character each span all of it.
enum class OffsetUnit {
  none,
  characters,  ///< Unicode code points, as in Python and in SQuAD's `answer_start`.
  bytes,       ///< For `substr`. A span always holds whole characters.
};

/// The tokens of one text or pair, without padding.
struct Encoding {
  std::vector<std::int32_t> ids;
  std::vector<std::int32_t> type_ids;  ///< One for each id.
  /// If offsets were asked for, where each token lies in its own text. The template's tokens have {0, 0}.
  std::vector<TextSpan> offsets{};
  /// If offsets were asked for, each token's text: 0 or 1, and -1 for the template's tokens.
  std::vector<std::int8_t> text_ids{};
  std::int64_t truncated = 0;  ///< How many tokens of the texts were left out.

  bool operator==(const Encoding&) const = default;
};

/// For a `Tokenizer`'s `encode` functions. The result does not depend on `threads`.
struct EncodeOptions {
  std::int64_t max_length = 0;  ///< Counts the special tokens, which are kept; a text loses its end. 0: no limit.
  bool special_tokens = true;   ///< Whether to add the model's own, such as [CLS] and [SEP].
  OffsetUnit offsets = OffsetUnit::none;
  int threads = 0;  ///< For a batch. 0: one for each core that the process may use.
};

}  // namespace halfstep
