#pragma once

#include <halfstep/io/strings.hpp>
#include <halfstep/tensor/error.hpp>
#include <halfstep/text/encoding.hpp>
#include <halfstep/text/pipeline.hpp>
#include <halfstep/text/template.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

namespace halfstep::detail {

/// Takes one or two texts through a pipeline and fits them to the maximum length. Each thread has its own.
class TextEncoder {
 public:
  /// `caller` starts each error.
  TextEncoder(const TokenizerPipeline& pipeline, const EncodeOptions& options, bool pairs, const char* caller)
      : pipeline_(pipeline),
        options_(options),
        frame_(pairs ? pipeline.post_processor.pair : pipeline.post_processor.single),
        pairs_(pairs),
        caller_(caller) {
    const std::int64_t specials = options.special_tokens ? frame_.special_tokens() : 0;
    if (options.max_length == 0) return;
    if (options.max_length < specials) {
      fail(caller, ": max_length must be 0 or hold the ", specials, " special tokens, got ", options.max_length);
    }
    room_ = static_cast<std::size_t>(options.max_length - specials);
  }

  /// Errors name this place in a batch from now on.
  void set_row(std::size_t row) { row_ = static_cast<std::int64_t>(row); }

  Encoding encode(std::string_view first, std::string_view second = {}) {
    read(first, second, room_);
    const auto [first_kept, second_kept] = kept_lengths();
    return finish({std::span(tokens_[0]).first(first_kept), std::span(tokens_[1]).first(second_kept)});
  }

  /// The whole first text with each part of the second.
  std::vector<Encoding> windows(std::string_view first, std::string_view second, std::size_t overlap) {
    read(first, second, std::numeric_limits<std::size_t>::max());
    const std::size_t fixed = tokens_[0].size(), length = tokens_[1].size();
    if (fixed + length > room_ && fixed + overlap >= room_) {
      refuse("the first text's ", fixed, " tokens and the overlap of ", overlap, " leave no room within max_length ",
             options_.max_length);
    }
    std::vector<Encoding> result;
    for (std::size_t start = 0;; start += room_ - fixed - overlap) {
      const std::size_t count = std::min(room_ - fixed, length - start);
      result.push_back(finish({tokens_[0], std::span(tokens_[1]).subspan(start, count)}));
      if (start + count == length) return result;
    }
  }

 private:
  /// Leaves 32-bit positions room for a normalizer that lengthens the text.
  static constexpr std::size_t max_text_bytes = std::size_t{1} << 27;

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    if (row_ < 0) fail(caller_, ": ", parts...);
    fail(caller_, ", at index ", row_, ": ", parts...);
  }

  /// Tokens beyond the `kept` of each text are only counted, since they would take many times its memory.
  void read(std::string_view first, std::string_view second, std::size_t kept) {
    for (const std::size_t i : {0U, 1U}) {
      const std::string_view text = i == 0 ? first : second;
      const char* name = !pairs_ ? "the text" : i == 0 ? "the first text" : "the second text";
      if (text.size() > max_text_bytes) refuse(name, " has ", text.size(), " bytes, and the limit is ", max_text_bytes);
      if (const auto at = find_invalid_utf8(text); at != std::string_view::npos) {
        refuse(name, " has invalid UTF-8 at byte ", at + 1);
      }
      try {
        counts_[i] = pipeline_.encode(text, options_.offsets != OffsetUnit::none, kept, scratch_, tokens_[i]);
      } catch (const Error& error) {
        refuse(error.what());
      }
      if (options_.offsets == OffsetUnit::bytes) find_character_starts(text, character_starts_[i]);
    }
  }

  static void find_character_starts(std::string_view text, std::vector<std::int32_t>& starts) {
    starts.clear();
    for (std::size_t at = 0; at <= text.size(); ++at) {
      if (at == text.size() || !unicode::is_continuation(text[at])) starts.push_back(static_cast<std::int32_t>(at));
    }
  }

  /// The longer text is cut first, which transformers calls `longest_first`.
  std::array<std::size_t, 2> kept_lengths() const {
    std::array kept = counts_;
    if (kept[0] + kept[1] <= room_) return kept;
    const std::size_t shorter = kept[0] <= kept[1] ? 0 : 1;
    kept[shorter] = std::min(kept[shorter], room_ / 2);
    kept[1 - shorter] = room_ - kept[shorter];
    return kept;
  }

  Encoding finish(const PostProcessor::Texts& kept) const {
    Encoding encoding = pipeline_.post_processor.apply(frame_, kept, options_);
    encoding.truncated = static_cast<std::int64_t>(counts_[0] + counts_[1] - kept[0].size() - kept[1].size());
    if (options_.offsets != OffsetUnit::bytes) return encoding;
    for (std::size_t i = 0; i < encoding.offsets.size(); ++i) {
      if (encoding.text_ids[i] == Template::special) continue;
      const std::int32_t* starts = character_starts_[encoding.text_ids[i] == 0 ? 0 : 1].data();
      encoding.offsets[i] = {starts[encoding.offsets[i].begin], starts[encoding.offsets[i].end]};
    }
    return encoding;
  }

  const TokenizerPipeline& pipeline_;
  EncodeOptions options_;
  const Template& frame_;
  bool pairs_;
  const char* caller_;
  std::size_t room_ = std::numeric_limits<std::size_t>::max();  ///< For the texts' tokens.
  std::int64_t row_ = -1;
  TokenizerPipeline::Scratch scratch_;
  std::array<std::vector<TextToken>, 2> tokens_;
  std::array<std::size_t, 2> counts_{};
  std::array<std::vector<std::int32_t>, 2> character_starts_;
};

}  // namespace halfstep::detail
