#pragma once

// Builds normalizers, pre-tokenizers and post-processors from their form in tokenizer.json.

#include <halfstep/io/json.hpp>
#include <halfstep/tensor/error.hpp>
#include <halfstep/text/pipeline.hpp>
#include <halfstep/text/precompiled.hpp>
#include <halfstep/text/tokenizer_json.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace halfstep::detail {

inline std::string decode_base64(const JsonView& value) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string_view text = value.string();
  while (text.ends_with('=')) text.remove_suffix(1);
  std::string bytes;
  std::size_t bits = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t digit = digits.find(text[at]);
    if (digit == std::string_view::npos) fail(value.place(), ": character ", at + 1, " is not base64");
    bits = bits << 6 | digit;
    if (at % 4 != 0) bytes += static_cast<char>(bits >> (6 - 2 * (at % 4)));
  }
  return bytes;
}

inline void read_bert_normalizer(const JsonView& stage, std::vector<NormalizerStep>& steps) {
  check_known_keys(stage, {"type", "clean_text", "handle_chinese_chars", "strip_accents", "lowercase"});
  const bool lower = stage["lowercase"].boolean_or(true);
  if (stage["clean_text"].boolean_or(true)) steps.emplace_back(clean_text);
  if (stage["handle_chinese_chars"].boolean_or(true)) steps.emplace_back(isolate_ideographs);
  if (stage["strip_accents"].boolean_or(lower)) {
    steps.emplace_back(Decompose{});
    steps.emplace_back(drop_characters<unicode::accents>);
  }
  if (lower) steps.emplace_back(lowercase);
}

inline Replace read_replace(const JsonView& stage) {
  check_known_keys(stage, {"type", "pattern", "content"});
  const JsonView pattern = stage["pattern"];
  check_known_keys(pattern, {"String", "Regex"});
  if (const JsonView regex = pattern["Regex"]) {
    // The one that SentencePiece models are converted with.
    if (regex.string() != " {2,}") refuse_stage(regex, "Replace with the Regex " + regex.string(), "\" {2,}\"");
    return {"  ", stage["content"].string(), true};
  }
  if (pattern["String"].string().empty()) fail(pattern.place(), ": the pattern is empty");
  return {pattern["String"].string(), stage["content"].string()};
}

inline void read_normalizer(const JsonView& stage, std::vector<NormalizerStep>& steps) {
  const std::string type = stage_type(stage);
  if (type == "Sequence") {
    check_known_keys(stage, {"type", "normalizers"});
    for (const JsonView& inner : stage["normalizers"].elements()) read_normalizer(inner, steps);
  } else if (type == "BertNormalizer") {
    read_bert_normalizer(stage, steps);
  } else if (type == "Replace") {
    steps.emplace_back(read_replace(stage));
  } else if (type == "Precompiled") {
    check_known_keys(stage, {"type", "precompiled_charsmap"});
    const JsonView table = stage["precompiled_charsmap"];
    steps.emplace_back(Precompiled(decode_base64(table), table.place()));
  } else if (type == "Strip") {
    check_known_keys(stage, {"type", "strip_left", "strip_right"});
    steps.emplace_back(Strip{stage["strip_left"].boolean_or(true), stage["strip_right"].boolean_or(true)});
  } else if (type == "NFD" || type == "NFKD") {
    check_known_keys(stage, {"type"});
    steps.emplace_back(Decompose{type == "NFKD"});
  } else if (type == "NFC") {
    check_known_keys(stage, {"type"});
    steps.emplace_back(compose);
  } else if (type == "Prepend") {
    check_known_keys(stage, {"type", "prepend"});
    steps.emplace_back(Prepend{stage["prepend"].string()});
  } else if (type == "StripAccents" || type == "Lowercase") {
    check_known_keys(stage, {"type"});
    steps.emplace_back(type == "Lowercase" ? lowercase : drop_characters<unicode::marks>);
  } else {
    refuse_stage(
        stage, type,
        "BertNormalizer, Lowercase, NFC, NFD, NFKD, Precompiled, Prepend, Replace, Strip, StripAccents and Sequence");
  }
}

inline Metaspace read_metaspace(const JsonView& stage) {
  check_known_keys(stage, {"type", "replacement", "str_rep", "add_prefix_space", "prepend_scheme", "split"});
  Metaspace metaspace{stage["replacement"].string(), Metaspace::Prepend::always, stage["split"].boolean_or(true)};
  if (unicode::length(metaspace.marker) != 1) fail(stage["replacement"].place(), ": expected one character");
  const bool older_flag = stage["add_prefix_space"].boolean_or(true);
  const JsonView named = stage["prepend_scheme"];
  const std::string scheme = named ? named.string() : older_flag ? "always" : "never";
  if (scheme == "first") {
    metaspace.prepend = Metaspace::Prepend::first;
  } else if (scheme == "never") {
    metaspace.prepend = Metaspace::Prepend::never;
  } else if (scheme != "always") {
    refuse_stage(named, scheme, "always, first and never");
  }
  if (!older_flag && scheme != "never")
    fail(stage.place(), ": add_prefix_space is false, but prepend_scheme is ", scheme);
  return metaspace;
}

inline SplitAsLlama3 read_split(const JsonView& stage) {
  check_known_keys(stage, {"type", "pattern", "behavior", "invert"});
  if (stage["pattern"].json() != Json{{"Regex", SplitAsLlama3::expression}} || stage["behavior"].json() != "Isolated" ||
      stage["invert"].boolean_or(false))
    fail(stage.place(), ": Split is not supported, except as Llama 3 has it");
  return {};
}

inline void read_pre_tokenizer(const JsonView& stage, PreTokenizer& result) {
  const std::string type = stage_type(stage);
  if (type == "Sequence") {
    check_known_keys(stage, {"type", "pretokenizers"});
    for (const JsonView& inner : stage["pretokenizers"].elements()) read_pre_tokenizer(inner, result);
  } else if (type == "BertPreTokenizer" || type == "WhitespaceSplit") {
    check_known_keys(stage, {"type"});
    result.steps.emplace_back(SplitAtSpaces{type == "BertPreTokenizer"});
  } else if (type == "Digits") {
    check_known_keys(stage, {"type", "individual_digits"});
    result.steps.emplace_back(SplitAtDigits{stage["individual_digits"].boolean_or(false)});
  } else if (type == "Split") {
    result.steps.emplace_back(read_split(stage));
  } else if (type == "Metaspace") {
    const Metaspace metaspace = read_metaspace(stage);
    result.needs_origins = result.needs_origins || metaspace.prepend == Metaspace::Prepend::first;
    result.steps.emplace_back(metaspace);
  } else if (type == "ByteLevel") {
    check_known_keys(stage, {"type", "add_prefix_space", "trim_offsets", "use_regex"});
    if (stage["add_prefix_space"].boolean_or(true)) result.steps.emplace_back(add_prefix_space);
    result.steps.emplace_back(ByteLevel{stage["use_regex"].boolean_or(true)});
  } else {
    refuse_stage(stage, type, "BertPreTokenizer, ByteLevel, Digits, Metaspace, Split, WhitespaceSplit and Sequence");
  }
  constexpr std::size_t max_steps = 64;  // Each one is a level of recursion.
  if (result.steps.size() > max_steps) fail(stage.place(), ": there are more than ", max_steps, " pre-tokenizers");
}

/// The stages before the model.
inline void read_text_stages(const JsonView& file, TokenizerPipeline& pipeline) {
  pipeline.normalizer = {};
  pipeline.pre_tokenizer = {};
  if (const JsonView stage = file["normalizer"]) read_normalizer(stage, pipeline.normalizer.steps);
  if (const JsonView stage = file["pre_tokenizer"]) read_pre_tokenizer(stage, pipeline.pre_tokenizer);
}

inline Template read_template(const JsonView& stage, bool pair, std::int32_t end_id) {
  const JsonView items = stage[pair ? "pair" : "single"];
  Template frame;
  std::array<int, 2> uses{};
  for (const JsonView& item : items.elements()) {
    if (const JsonView text = item["Sequence"]) {
      const std::string name = text["id"].string();
      if (name != "A" && name != "B") refuse_stage(text["id"], name, "A and B");
      ++uses[name == "B" ? 1 : 0];
      frame.parts.push_back({static_cast<std::int8_t>(name == "B"), read_token_id(text["type_id"])});
      continue;
    }
    const JsonView special = item["SpecialToken"];
    for (const JsonView& id : stage["special_tokens"][special["id"].string()]["ids"].elements()) {
      frame.parts.push_back({Template::special, read_token_id(special["type_id"]), read_token_id(id, end_id)});
    }
  }
  if (uses[0] != 1 || uses[1] != (pair ? 1 : 0)) {
    fail(items.place(), ": the template must hold ", pair ? "each text" : "only text A,", " once, but has A ", uses[0],
         " and B ", uses[1], " times");
  }
  return frame;
}

/// `end_id` bounds the ids that the templates may use.
inline PostProcessor read_post_processor(const JsonView& stage, std::int32_t end_id) {
  PostProcessor result;
  if (!stage) return result;
  const auto special = [&](const char* key, std::int32_t type_id) {
    const auto parts = stage[key].elements();
    if (parts.size() != 2) fail(stage[key].place(), ": expected a token and its id");
    return Template::Part{Template::special, type_id, read_token_id(parts[1], end_id)};
  };
  const auto read_trimming = [&] {
    result.trim_offsets = stage["trim_offsets"].boolean_or(true);
    result.has_prefix_space = stage["add_prefix_space"].boolean_or(true);
  };
  const std::string type = stage_type(stage);
  if (type == "TemplateProcessing") {
    check_known_keys(stage, {"type", "single", "pair", "special_tokens"});
    result.single = read_template(stage, false, end_id);
    result.pair = read_template(stage, true, end_id);
  } else if (type == "BertProcessing") {
    check_known_keys(stage, {"type", "cls", "sep"});
    result.single.parts = {special("cls", 0), {0, 0}, special("sep", 0)};
    result.pair.parts = {special("cls", 0), {0, 0}, special("sep", 0), {1, 1}, special("sep", 1)};
  } else if (type == "RobertaProcessing") {
    check_known_keys(stage, {"type", "cls", "sep", "trim_offsets", "add_prefix_space"});
    const Template::Part cls = special("cls", 0), sep = special("sep", 0);
    result.single.parts = {cls, {0, 0}, sep};
    result.pair.parts = {cls, {0, 0}, sep, sep, {1, 0}, sep};
    read_trimming();
  } else if (type == "ByteLevel") {
    check_known_keys(stage, {"type", "trim_offsets", "add_prefix_space", "use_regex"});
    read_trimming();
  } else if (type == "Sequence") {
    check_known_keys(stage, {"type", "processors"});
    const std::vector<JsonView> steps = stage["processors"].elements();
    if (steps.size() != 2 || stage_type(steps[0]) != "ByteLevel" || stage_type(steps[1]) != "TemplateProcessing")
      fail(stage.place(), ": a Sequence is not supported, except of ByteLevel and then TemplateProcessing");
    result = read_post_processor(steps[0], end_id);
    PostProcessor templates = read_post_processor(steps[1], end_id);
    result.single = std::move(templates.single);
    result.pair = std::move(templates.pair);
  } else {
    refuse_stage(stage, type, "TemplateProcessing, BertProcessing, RobertaProcessing, ByteLevel and Sequence");
  }
  return result;
}

}  // namespace halfstep::detail
