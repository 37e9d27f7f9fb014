#pragma once

// Each stage of a tokenizer to and from its form in tokenizer.json.

#include <halfstep/io/json.hpp>
#include <halfstep/tensor/error.hpp>
#include <halfstep/text/pipeline.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace halfstep::detail {

/// A setting that we do not know could change the ids, so it is refused.
inline void check_known_keys(const JsonView& object, std::initializer_list<std::string_view> known) {
  for (const auto& member : object.object()) {
    if (std::find(known.begin(), known.end(), member.first) == known.end()) {
      fail(object.place(), ": the setting \"", member.first, "\" is not supported");
    }
  }
}

[[noreturn]] inline void refuse_stage(const JsonView& stage, std::string_view type, std::string_view supported) {
  fail(stage.place(), ": ", type, " is not supported, only ", supported);
}

inline std::string stage_type(const JsonView& stage) { return stage ? stage["type"].string() : "null"; }
inline std::int32_t read_token_id(const JsonView& id) {
  return static_cast<std::int32_t>(id.natural(Vocabulary::max_id));
}

inline BertNormalizer read_normalizer(const JsonView& stage) {
  if (!stage) return {false, false, false, false};
  if (stage_type(stage) != "BertNormalizer") refuse_stage(stage, stage_type(stage), "BertNormalizer");
  check_known_keys(stage, {"type", "clean_text", "handle_chinese_chars", "strip_accents", "lowercase"});
  const bool lowercase = stage["lowercase"].boolean_or(true);
  return {stage["clean_text"].boolean_or(true), stage["handle_chinese_chars"].boolean_or(true),
          stage["strip_accents"].boolean_or(lowercase), lowercase};
}

inline BertPreTokenizer read_pre_tokenizer(const JsonView& stage) {
  if (stage_type(stage) != "BertPreTokenizer") refuse_stage(stage, stage_type(stage), "BertPreTokenizer");
  check_known_keys(stage, {"type"});
  return {};
}

/// Early files give their model no type, so the members have to tell.
inline std::string model_type_of(const JsonView& model) {
  if (model["type"]) return model["type"].string();
  if (model["merges"]) return "BPE";
  if (model["vocab"].json().is_array()) return "Unigram";
  return model["continuing_subword_prefix"] ? "WordPiece" : "WordLevel";
}

/// `place` says where the vocabulary came from.
inline void set_unknown_token(WordPiece& model, const std::string& token, const std::string& place) {
  const auto id = model.vocabulary.find(token);
  if (!id) fail(place, ": the vocabulary lacks ", token, ", the token for unknown words");
  model.unknown_id = *id;
}

inline WordPiece read_model(const JsonView& stage) {
  if (!stage) fail(stage.place(), ": there is no model");
  if (model_type_of(stage) != "WordPiece") refuse_stage(stage, model_type_of(stage), "WordPiece");
  check_known_keys(stage, {"type", "unk_token", "continuing_subword_prefix", "max_input_chars_per_word", "vocab"});
  WordPiece model;
  const JsonView vocabulary = stage["vocab"];
  for (const auto& member : vocabulary.object()) {
    model.vocabulary.set(member.first, read_token_id(vocabulary[member.first]));
  }
  set_unknown_token(model, stage["unk_token"].string(), stage.place());
  model.prefix = stage["continuing_subword_prefix"].string();
  model.max_word_characters = static_cast<std::size_t>(stage["max_input_chars_per_word"].natural());
  return model;
}

/// `end_id` bounds the ids that the template may use.
inline Template read_template(const JsonView& stage, std::int32_t end_id) {
  const auto token_id = [&](const JsonView& id) { return static_cast<std::int32_t>(id.natural(end_id - 1)); };
  Template frame;
  if (!stage) return frame;
  if (stage_type(stage) == "BertProcessing") {
    check_known_keys(stage, {"type", "cls", "sep"});
    const auto token = [&](const JsonView& pair) {
      const auto parts = pair.elements();
      if (parts.size() != 2) fail(pair.place(), ": expected a token and its id");
      return Template::Token{token_id(parts[1]), 0};
    };
    return {{token(stage["cls"])}, 0, {token(stage["sep"])}};
  }
  if (stage_type(stage) != "TemplateProcessing") {
    refuse_stage(stage, stage_type(stage), "TemplateProcessing and BertProcessing");
  }
  check_known_keys(stage, {"type", "single", "pair", "special_tokens"});
  int texts = 0;
  for (const JsonView& item : stage["single"].elements()) {
    if (const JsonView text = item["Sequence"]) {
      ++texts;
      frame.text_type_id = read_token_id(text["type_id"]);
      continue;
    }
    const JsonView special = item["SpecialToken"];
    for (const JsonView& id : stage["special_tokens"][special["id"].string()]["ids"].elements()) {
      (texts == 0 ? frame.before : frame.after).push_back({token_id(id), read_token_id(special["type_id"])});
    }
  }
  if (texts != 1) fail(stage["single"].place(), ": the template must hold the text once, not ", texts, " times");
  return frame;
}

/// Takes a plain string, or an object with flags. The id is left to the pipeline.
inline AddedToken read_added_token(const JsonView& token, bool special) {
  if (token.json().is_string()) return {.content = token.string(), .special = special, .normalized = !special};
  check_known_keys(token, {"__type", "id", "content", "special", "normalized", "single_word", "lstrip", "rstrip"});
  special = special || token["special"].boolean_or(false);
  return {.content = token["content"].string(),
          .special = special,
          .normalized = token["normalized"].boolean_or(!special),
          .single_word = token["single_word"].boolean_or(false),
          .lstrip = token["lstrip"].boolean_or(false),
          .rstrip = token["rstrip"].boolean_or(false)};
}

inline Json added_token_json(const AddedToken& token) {
  return {{"content", token.content},         {"special", token.special}, {"normalized", token.normalized},
          {"single_word", token.single_word}, {"lstrip", token.lstrip},   {"rstrip", token.rstrip}};
}

/// `post_processor` is passed through, because it also describes pairs of texts, which the pipeline does not.
inline Json tokenizer_json(const TokenizerPipeline& pipeline, const Json& post_processor) {
  Json json = {{"version", "1.0"}, {"truncation", nullptr}, {"padding", nullptr}, {"added_tokens", Json::array()}};
  for (const AddedToken& token : pipeline.added_tokens()) {
    json["added_tokens"].push_back(added_token_json(token));
    json["added_tokens"].back()["id"] = token.id;
  }
  json["normalizer"] = {{"type", "BertNormalizer"},
                        {"clean_text", pipeline.normalizer.clean_text},
                        {"handle_chinese_chars", pipeline.normalizer.isolate_ideographs},
                        {"strip_accents", pipeline.normalizer.strip_accents},
                        {"lowercase", pipeline.normalizer.lowercase}};
  json["pre_tokenizer"]["type"] = "BertPreTokenizer";
  json["post_processor"] = post_processor;
  const WordPiece& model = pipeline.model;
  json["decoder"] = {{"type", "WordPiece"}, {"prefix", model.prefix}, {"cleanup", true}};
  json["model"] = {{"type", "WordPiece"},
                   {"unk_token", std::string(model.vocabulary.token(model.unknown_id))},
                   {"continuing_subword_prefix", model.prefix},
                   {"max_input_chars_per_word", model.max_word_characters}};
  Json& vocabulary = json["model"]["vocab"];
  for (const auto& [token, id] : model.vocabulary.entries()) vocabulary[token] = id;
  return json;
}

}  // namespace halfstep::detail
