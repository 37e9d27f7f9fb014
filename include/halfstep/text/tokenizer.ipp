#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/io/strings.hpp>
#include <halfstep/text/batch.hpp>
#include <halfstep/text/tokenizer.hpp>
#include <halfstep/text/tokenizer_folder.hpp>

#include <algorithm>

namespace halfstep {

namespace detail {

inline bool has_task_head(const ModelPlaces& places) {
  if (!places.adapter.empty()) return true;
  if (!is_file(places.config)) return false;
  const Json json = read_json(places.config);
  const std::string classes = JsonView(json, places.config.string())["architectures"].json().dump();
  return json.contains("id2label") || classes.find("Classification") != std::string::npos ||
         classes.find("QuestionAnswering") != std::string::npos;
}

[[gnu::cold]] inline StoredTokenizer read_tokenizer(const std::filesystem::path& folder, bool for_training) {
  const ModelPlaces places = locate_model(folder);
  const auto use = for_training || !has_task_head(places) ? TokenizerUse::training : TokenizerUse::with_stored_head;
  return TokenizerReader(places.tokenizer, places.config, use).read();
}

HALFSTEP_TEXT_INLINE Tokenizer load_tokenizer_as_transformers(const std::filesystem::path& folder) {
  const ModelPlaces places = locate_model(folder);
  return Access::make<Tokenizer>(
      TokenizerReader(places.tokenizer, places.config, TokenizerUse::as_transformers).read());
}

inline void for_each_row(const TokenizerPipeline& pipeline, const char* caller, std::size_t rows,
                         std::optional<std::size_t> second_rows, const EncodeOptions& options,
                         const RowEncoder& encode_row) {
  if (second_rows.value_or(rows) != rows) fail(caller, ": ", rows, " first texts, but ", *second_rows, " second");
  require(options.threads >= 0, caller, ": threads must not be negative, got ", options.threads);
  encode_rows({pipeline, options, second_rows.has_value(), caller}, rows, options.threads, encode_row);
}

}  // namespace detail

HALFSTEP_TEXT_INLINE Tokenizer Tokenizer::load(const std::filesystem::path& folder) {
  return Tokenizer(detail::read_tokenizer(folder, false));
}

HALFSTEP_TEXT_INLINE Tokenizer Tokenizer::load_for_training(const std::filesystem::path& folder) {
  return Tokenizer(detail::read_tokenizer(folder, true));
}

HALFSTEP_TEXT_INLINE Tokenizer Tokenizer::from_texts(const std::vector<std::string>& texts, Index max_size) {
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

HALFSTEP_TEXT_INLINE Tokenizer Tokenizer::with_tokens(const std::vector<std::string>& tokens) const {
  return with_added("Tokenizer::with_tokens", tokens, false);
}

HALFSTEP_TEXT_INLINE Tokenizer Tokenizer::with_special_tokens(const std::vector<std::string>& tokens) const {
  return with_added("Tokenizer::with_special_tokens", tokens, true);
}

HALFSTEP_TEXT_INLINE Encoding Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  return detail::TextEncoder(state_->pipeline, options, false, "Tokenizer::encode").encode(text);
}

HALFSTEP_TEXT_INLINE Encoding Tokenizer::encode_pair(std::string_view first, std::string_view second,
                                                     const EncodeOptions& options) const {
  return detail::TextEncoder(state_->pipeline, options, true, "Tokenizer::encode_pair").encode(first, second);
}

HALFSTEP_TEXT_INLINE std::vector<Encoding> Tokenizer::encode_batch(std::span<const std::string> texts,
                                                                   const EncodeOptions& options) const {
  std::vector<Encoding> encodings(texts.size());
  detail::for_each_row(
      state_->pipeline, "Tokenizer::encode_batch", texts.size(), std::nullopt, options,
      [&](detail::TextEncoder& encoder, std::size_t row) { encodings[row] = encoder.encode(texts[row]); });
  return encodings;
}

HALFSTEP_TEXT_INLINE std::vector<Encoding> Tokenizer::encode_pair_batch(std::span<const std::string> firsts,
                                                                        std::span<const std::string> seconds,
                                                                        const EncodeOptions& options) const {
  std::vector<Encoding> encodings(firsts.size());
  detail::for_each_row(state_->pipeline, "Tokenizer::encode_pair_batch", firsts.size(), seconds.size(), options,
                       [&](detail::TextEncoder& encoder, std::size_t row) {
                         encodings[row] = encoder.encode(firsts[row], seconds[row]);
                       });
  return encodings;
}

HALFSTEP_TEXT_INLINE std::vector<std::vector<Encoding>> Tokenizer::encode_windows(std::span<const std::string> firsts,
                                                                                  std::span<const std::string> seconds,
                                                                                  std::int64_t overlap,
                                                                                  const EncodeOptions& options) const {
  detail::require(overlap >= 0, "Tokenizer::encode_windows: the overlap must not be negative, got ", overlap);
  std::vector<std::vector<Encoding>> windows(firsts.size());
  detail::for_each_row(state_->pipeline, "Tokenizer::encode_windows", firsts.size(), seconds.size(), options,
                       [&](detail::TextEncoder& encoder, std::size_t row) {
                         windows[row] = encoder.windows(firsts[row], seconds[row], static_cast<std::size_t>(overlap));
                       });
  return windows;
}

HALFSTEP_TEXT_INLINE std::int64_t Tokenizer::size() const { return state_->pipeline.end_id(); }

HALFSTEP_TEXT_INLINE std::string_view Tokenizer::token(std::int32_t id) const {
  if (id < 0 || id >= size()) detail::fail("Tokenizer::token: the id must be from 0 to ", size() - 1, ", got ", id);
  return state_->pipeline.token(id);
}

HALFSTEP_TEXT_INLINE std::optional<std::int32_t> Tokenizer::find(std::string_view token) const {
  return state_->pipeline.find(token);
}

HALFSTEP_TEXT_INLINE void Tokenizer::save(const std::filesystem::path& folder) const {
  detail::StagedFolder staged(folder);
  detail::write_tokenizer(*state_, staged.path());
  detail::drop_model_files(staged, detail::ModelPart::tokenizer);
  staged.commit();
}

HALFSTEP_TEXT_INLINE Tokenizer::Tokenizer(detail::StoredTokenizer stored)
    : state_(std::make_shared<const detail::StoredTokenizer>(std::move(stored))) {}

HALFSTEP_TEXT_INLINE Tokenizer Tokenizer::with_added(const char* caller, const std::vector<std::string>& tokens,
                                                     bool special) const {
  detail::StoredTokenizer stored = *state_;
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

}  // namespace halfstep
