#pragma once

// WordPiece, BPE and Unigram to and from their form in tokenizer.json. A JsonView builds the name of its place, which
// is too slow for each of 250,000 entries, so the loops make one only to report an error.

#include <halfstep/io/json.hpp>
#include <halfstep/tensor/error.hpp>
#include <halfstep/text/pipeline.hpp>
#include <halfstep/text/tokenizer_json.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace halfstep::detail {

/// Early files give their model no type, so the members have to tell.
inline std::string model_type_of(const JsonView& model) {
  if (model["type"]) return model["type"].string();
  if (model["merges"]) return "BPE";
  if (model["vocab"].json().is_array()) return "Unigram";
  return model["continuing_subword_prefix"] ? "WordPiece" : "WordLevel";
}

/// `place` says where the vocabulary came from.
inline std::int32_t unknown_token_id(const Vocabulary& vocabulary, const std::string& token, const std::string& place) {
  const auto id = vocabulary.find(token);
  if (!id) fail(place, ": the vocabulary lacks ", token, ", the token for unknown words");
  return *id;
}

inline const Json::array_t& large_list(const JsonView& list) {
  if (!list.json().is_array()) fail(list.place(), ": expected a list, found ", list.json().type_name());
  if (list.json().size() > Vocabulary::max_id) fail(list.place(), " has more than ", Vocabulary::max_id, " entries");
  return list.json().get_ref<const Json::array_t&>();
}

[[noreturn]] inline void refuse_entry(const JsonView& list, std::size_t index, const char* expected) {
  fail(list.place(), "[", index, "]: expected ", expected, ", found ",
       list.json()[index].dump(-1, ' ', true).substr(0, 60));
}

inline Vocabulary read_vocabulary(const JsonView& object) {
  Vocabulary vocabulary;
  for (const auto& [token, value] : object.object()) {
    const bool sound = value.is_number_unsigned() && value.get<std::uint64_t>() <= Vocabulary::max_id;
    const std::int32_t id = sound ? value.get<std::int32_t>() : read_token_id(object[token]);
    if (vocabulary.has(id)) fail(object.place(), ": ", vocabulary.token(id), " and ", token, " both have id ", id);
    vocabulary.set(token, id);
  }
  return vocabulary;
}

inline WordPiece read_wordpiece(const JsonView& stage) {
  check_known_keys(stage, {"type", "unk_token", "continuing_subword_prefix", "max_input_chars_per_word", "vocab"});
  WordPiece model{read_vocabulary(stage["vocab"])};
  model.unknown_id = unknown_token_id(model.vocabulary, stage["unk_token"].string(), stage.place());
  model.prefix = stage["continuing_subword_prefix"].string();
  model.max_word_characters = static_cast<std::size_t>(stage["max_input_chars_per_word"].natural());
  return model;
}

/// A merge is a list of two tokens or, in older files, one string with a space between them.
inline void read_merges(const JsonView& list, Bpe& model) {
  const Json::array_t& merges = large_list(list);
  std::string joined;
  for (std::size_t i = 0; i < merges.size(); ++i) {
    const Json& merge = merges[i];
    std::string_view left, right;
    if (merge.is_array() && merge.size() == 2 && merge[0].is_string() && merge[1].is_string()) {
      left = merge[0].get_ref<const std::string&>();
      right = merge[1].get_ref<const std::string&>();
    } else if (merge.is_string()) {
      const std::string_view line = merge.get_ref<const std::string&>();
      if (line.starts_with("#version")) continue;
      const std::size_t space = line.find(' ');
      if (space == std::string_view::npos || space != line.rfind(' ')) refuse_entry(list, i, "two tokens");
      left = line.substr(0, space);
      right = line.substr(space + 1);
    } else {
      refuse_entry(list, i, "two tokens");
    }
    const auto id_of = [&](std::string_view token) {
      const auto id = model.vocabulary.find(token);
      if (!id) fail(list.place(), "[", i, "]: the vocabulary lacks \"", token, "\"");
      return *id;
    };
    const std::int32_t left_id = id_of(left), right_id = id_of(right);
    model.add_merge(left_id, right_id, id_of(joined.assign(left).append(right)));
  }
}

inline std::vector<std::int32_t> byte_token_ids(const Vocabulary& vocabulary, const std::string& place) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  std::vector<std::int32_t> ids;
  for (std::size_t byte = 0; byte < 256; ++byte) {
    const std::string token = message("<0x", digits.substr(byte / 16, 1), digits.substr(byte % 16, 1), ">");
    const auto id = vocabulary.find(token);
    if (!id) fail(place, ": byte_fallback needs the token ", token);
    ids.push_back(*id);
  }
  return ids;
}

inline Bpe read_bpe(const JsonView& stage) {
  check_known_keys(stage, {"type", "dropout", "unk_token", "continuing_subword_prefix", "end_of_word_suffix",
                           "fuse_unk", "byte_fallback", "ignore_merges", "vocab", "merges"});
  if (stage["dropout"] && stage["dropout"].json() != 0) fail(stage.place(), ": dropout is not supported");
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (stage[key] && !stage[key].string().empty()) fail(stage.place(), ": ", key, " is not supported for BPE");
  }
  Bpe model;
  model.vocabulary = read_vocabulary(stage["vocab"]);
  if (const JsonView unknown = stage["unk_token"]) {
    model.unknown_id = unknown_token_id(model.vocabulary, unknown.string(), stage.place());
  }
  model.fuse_unknown = stage["fuse_unk"].boolean_or(false);
  if (stage["byte_fallback"].boolean_or(false)) model.byte_ids = byte_token_ids(model.vocabulary, stage.place());
  model.ignore_merges = stage["ignore_merges"].boolean_or(false);
  read_merges(stage["merges"], model);
  return model;
}

inline Unigram read_unigram(const JsonView& stage) {
  check_known_keys(stage, {"type", "unk_id", "byte_fallback", "vocab"});
  if (stage["byte_fallback"].boolean_or(false)) fail(stage.place(), ": byte_fallback is not supported for Unigram");
  Unigram model;
  const JsonView list = stage["vocab"];
  const Json::array_t& pieces = large_list(list);
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    const Json& piece = pieces[i];
    if (!piece.is_array() || piece.size() != 2 || !piece[0].is_string() || !piece[1].is_number()) {
      refuse_entry(list, i, "a piece and its score");
    }
    model.add_piece(piece[0].get_ref<const std::string&>(), piece[1].get<double>());
  }
  if (stage["unk_id"]) {
    model.unknown_id = static_cast<std::int32_t>(stage["unk_id"].natural(model.vocabulary.end_id() - 1));
  }
  return model;
}

inline TokenizerModel read_model(const JsonView& stage) {
  if (!stage) fail(stage.place(), ": there is no model");
  if (stage["vocab"].json().empty()) fail(stage.place(), ": the vocabulary is empty");
  const std::string type = model_type_of(stage);
  if (type == "WordPiece") return read_wordpiece(stage);
  if (type == "BPE") return read_bpe(stage);
  if (type == "Unigram") return read_unigram(stage);
  refuse_stage(stage, type, "WordPiece, BPE and Unigram");
}

inline Json vocabulary_json(const Vocabulary& vocabulary) {
  Json json = Json::object();
  for (std::int32_t id = 0; id < vocabulary.end_id(); ++id) {
    if (vocabulary.has(id)) json[std::string(vocabulary.token(id))] = id;
  }
  return json;
}

inline Json model_json(const WordPiece& model) {
  return {{"type", "WordPiece"},
          {"unk_token", model.vocabulary.token(model.unknown_id)},
          {"continuing_subword_prefix", model.prefix},
          {"max_input_chars_per_word", model.max_word_characters},
          {"vocab", vocabulary_json(model.vocabulary)}};
}

inline Json model_json(const Bpe& model) {
  Json merges = Json::array();
  for (const auto& [left, right] : model.merges()) {
    merges.push_back(Json::array({model.vocabulary.token(left), model.vocabulary.token(right)}));
  }
  return {{"type", "BPE"},
          {"unk_token", model.unknown_id ? Json(model.vocabulary.token(*model.unknown_id)) : Json()},
          {"fuse_unk", model.fuse_unknown},
          {"byte_fallback", !model.byte_ids.empty()},
          {"ignore_merges", model.ignore_merges},
          {"vocab", vocabulary_json(model.vocabulary)},
          {"merges", std::move(merges)}};
}

inline Json model_json(const Unigram& model) {
  Json pieces = Json::array();
  for (std::int32_t id = 0; id < model.vocabulary.end_id(); ++id) {
    pieces.push_back(Json::array({model.vocabulary.token(id), model.score(id)}));
  }
  return {{"type", "Unigram"},
          {"unk_id", model.unknown_id ? Json(*model.unknown_id) : Json()},
          {"vocab", std::move(pieces)}};
}

}  // namespace halfstep::detail
