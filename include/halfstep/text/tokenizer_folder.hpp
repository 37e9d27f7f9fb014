#pragma once

// A model folder can describe its tokenizer in five files that overlap. They are combined as AutoTokenizer does it.

#include <halfstep/io/file.hpp>
#include <halfstep/io/json.hpp>
#include <halfstep/io/strings.hpp>
#include <halfstep/tensor/error.hpp>
#include <halfstep/text/model_json.hpp>
#include <halfstep/text/pipeline.hpp>
#include <halfstep/text/stages_json.hpp>
#include <halfstep/text/tokenizer_classes.hpp>
#include <halfstep/text/tokenizer_json.hpp>

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace halfstep::detail {

/// One token a line; the line's number, from 0, is the id.
inline Vocabulary read_vocab_txt(const std::filesystem::path& file) {
  const std::string contents = read_file(file);
  Vocabulary vocabulary;
  std::int32_t id = 0;
  for (std::string_view rest = without_byte_order_mark(contents); !rest.empty(); ++id) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    if (find_invalid_utf8(line) != std::string_view::npos) fail(file.string(), ", line ", id + 1, ": invalid UTF-8");
    if (id > Vocabulary::max_id) fail(file.string(), " has more than ", id, " tokens");
    vocabulary.set(std::string(unicode::trim_end(line)), id);
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
  return vocabulary;
}

/// Whether a vocabulary was made from text with capitals. An uncased one has them in markers such as [CLS] and <S>, and
/// perhaps in a few words that were put in later.
inline bool is_cased(const Vocabulary& vocabulary) {
  std::int32_t with_capitals = 0;
  for (std::int32_t id = 0; id < vocabulary.end_id(); ++id) {
    const std::string_view token = vocabulary.token(id);
    if (token.starts_with('[') || token.starts_with('<')) continue;
    bool found = false;
    for (std::size_t at = 0; at < token.size() && !found;) {
      const char32_t c = unicode::next(token, at);
      found = unicode::to_lowercase(c) != c;
    }
    if (found) ++with_capitals;
  }
  return with_capitals > vocabulary.end_id() / 100;
}

/// What the ids are for. A head that was trained elsewhere needs the ids that transformers gave it, however poor.
enum class TokenizerUse { with_stored_head, as_transformers, training };

class TokenizerReader {
 public:
  /// `config` is the model's config.json, which may lie elsewhere or be absent.
  TokenizerReader(std::filesystem::path folder, std::filesystem::path config, TokenizerUse use)
      : folder_(std::move(folder)), config_(std::move(config)), use_(use) {}

  StoredTokenizer read() && {
    if (!is_folder(folder_)) fail("cannot load a tokenizer: ", folder_.string(), " is not a folder");
    const Json file_json = read_optional("tokenizer.json");
    const JsonView file(file_json, path("tokenizer.json"));
    read_settings();
    const TokenizerClass* chosen = choose_class(static_cast<bool>(file));
    TokenizerPipeline& pipeline = result_.pipeline;
    if (file) {
      pipeline.model = read_model(file["model"]);
      for (const char* stage : stage_names) result_.stages[stage] = file[stage].json();
      // Also where a class replaces them: a file with a stage that we do not know is not that class's usual one.
      read_text_stages(file, pipeline);
    } else {
      pipeline.model = read_without_tokenizer_json(*chosen);
    }
    if (chosen != nullptr) {
      if (chosen->stages == bert_class.stages) settle_casing(file);
      use_class(*chosen, result_, settings().place(), path(file ? "tokenizer.json" : "vocab.txt"));
    } else {
      // Or the config.json that it is saved beside would choose a class.
      result_.settings["tokenizer_class"] = "PreTrainedTokenizerFast";
    }
    const std::vector<AddedToken> named = named_tokens();
    add_listed_tokens(file, named);
    for (const AddedToken& token : named) pipeline.add_token(token);
    pipeline.post_processor = read_post_processor(file["post_processor"], pipeline.end_id());
    if (chosen != nullptr) use_class_template(*chosen, result_, settings().place());
    return std::move(result_);
  }

 private:
  std::string path(const char* name) const { return (folder_ / name).string(); }
  JsonView settings() const { return {result_.settings, path("tokenizer_config.json")}; }

  /// Null if the file is absent, else an object.
  Json read_optional(const char* name) const {
    if (!is_file(path(name))) return nullptr;
    Json json = read_json(path(name));
    if (!json.is_object()) fail(path(name), ": expected a JSON object");
    return json;
  }

  void read_settings() {
    if (Json json = read_optional("tokenizer_config.json"); !json.is_null()) result_.settings = std::move(json);
    // added_tokens_decoder took the place of the older side files.
    if (!settings()["added_tokens_decoder"]) {
      if (const Json map = read_optional("special_tokens_map.json"); !map.is_null()) result_.settings.update(map);
    }
    if (settings()["split_special_tokens"].boolean_or(false)) {
      fail(settings().place(), ": split_special_tokens is not supported");
    }
    if (const JsonView side = settings()["truncation_side"]; side && side.string() != "right") {
      refuse_stage(side, side.string(), "right");
    }
  }

  /// Where the settings do not say, transformers lower-cases, and so never uses a cased vocabulary's capitals. We go by
  /// tokenizer.json, which tells how the model was last trained, or else by the use. The answer is saved.
  void settle_casing(const JsonView& file) {
    if (use_ == TokenizerUse::as_transformers || settings()["do_lower_case"] ||
        !is_cased(result_.pipeline.vocabulary()))
      return;
    result_.settings["do_lower_case"] =
        file["normalizer"]["lowercase"].boolean_or(use_ == TokenizerUse::with_stored_head);
  }

  /// The class that AutoTokenizer would build, or null if it would follow tokenizer.json as it stands.
  const TokenizerClass* choose_class(bool has_tokenizer_json) const {
    const Json config_json = is_file(config_) ? read_json(config_) : Json();
    const JsonView config(config_json, config_.string());
    const JsonView named = settings()["tokenizer_class"] ? settings()["tokenizer_class"] : config["tokenizer_class"];
    if (!named) {
      for (const TokenizerClass& known : tokenizer_classes) {
        if (config["model_type"].json() == known.model_type) return &known;
      }
      return has_tokenizer_json ? nullptr : &bert_class;
    }
    std::string_view name = named.string();
    if (name.ends_with("Fast")) name.remove_suffix(4);
    std::string supported;
    for (const TokenizerClass& known : tokenizer_classes) {
      if (name == known.name) return &known;
      supported.append(known.name).append(", ");
    }
    // For the last two, transformers 5 drops stages that the model was trained with, such as SmolLM2's Digits.
    for (const char* as_file : {"PreTrainedTokenizer", "TokenizersBackend", "GPT2Tokenizer", "LlamaTokenizer"}) {
      if (name != as_file) continue;
      if (!has_tokenizer_json) refuse_without_tokenizer_json(as_file);
      return nullptr;
    }
    refuse_stage(named, named.string(),
                 supported + "GPT2Tokenizer, LlamaTokenizer, or a tokenizer.json without a class");
  }

  [[noreturn]] void refuse_without_tokenizer_json(const char* class_name) const {
    fail(folder_.string(), " has no tokenizer.json, which ", class_name,
         " needs. To write it, run: python -c \"import ",
         "transformers; transformers.AutoTokenizer.from_pretrained('MODEL').save_pretrained('FOLDER')\"");
  }

  WordPiece read_without_tokenizer_json(const TokenizerClass& chosen) const {
    if (chosen.model != std::string_view("WordPiece")) refuse_without_tokenizer_json(chosen.name);
    if (!is_file(path("vocab.txt"))) fail(folder_.string(), " has neither tokenizer.json nor vocab.txt");
    return {read_vocab_txt(path("vocab.txt"))};
  }

  /// The tokens that come with an id.
  void add_listed_tokens(const JsonView& file, const std::vector<AddedToken>& named) {
    std::map<std::int32_t, std::pair<AddedToken, std::string>> by_id;
    const JsonView decoder = settings()["added_tokens_decoder"];
    const Json old_json = decoder ? Json() : read_optional("added_tokens.json");
    if (const JsonView old(old_json, path("added_tokens.json")); old) {
      for (const auto& member : old.object()) {
        const auto same = [&](const AddedToken& token) { return token.content == member.first; };
        const bool special = std::any_of(named.begin(), named.end(), same);
        by_id[read_token_id(old[member.first])] = {{member.first, 0, special, !special}, old.place()};
      }
    }
    if (const JsonView listed = file["added_tokens"]) {
      for (const JsonView& token : listed.elements()) {
        by_id[read_token_id(token["id"])] = {read_added_token(token, false), token.place()};
      }
    }
    if (decoder) {
      for (const auto& member : decoder.object()) {
        const std::string& key = member.first;
        std::int32_t id = -1;
        const char* end = std::from_chars(key.data(), key.data() + key.size(), id).ptr;
        if (id < 0 || end != key.data() + key.size()) fail(decoder.place(), ": \"", key, "\" is not a token id");
        by_id[id] = {read_added_token(decoder[key], false), decoder[key].place()};
      }
    }
    for (const auto& [id, listed] : by_id) {
      // The `tokenizers` library would renumber it, and the model would get another token's embedding.
      if (const std::int32_t actual = result_.pipeline.add_token(listed.first); actual != id) {
        fail(listed.second, ": the token ", listed.first.content, " is listed with id ", id,
             ", but the vocabulary gives it id ", actual);
      }
    }
  }

  /// The special tokens that the settings name, in the order in which transformers adds them.
  std::vector<AddedToken> named_tokens() const {
    std::vector<AddedToken> tokens;
    for (const char* key :
         {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}) {
      if (const JsonView token = settings()[key]) tokens.push_back(read_added_token(token, true));
    }
    for (const auto& member : result_.settings.items()) {
      if (member.key().ends_with("_token") && member.value().is_string()) {
        tokens.push_back(read_added_token(settings()[member.key()], true));
      }
    }
    for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
      const JsonView extra = settings()[key];
      if (extra.json().is_object()) {
        for (const auto& member : extra.object()) tokens.push_back(read_added_token(extra[member.first], true));
      } else if (extra) {
        for (const JsonView& token : extra.elements()) tokens.push_back(read_added_token(token, true));
      }
    }
    std::erase_if(tokens, [](const AddedToken& token) { return token.content.empty(); });
    return tokens;
  }

  std::filesystem::path folder_;
  std::filesystem::path config_;
  TokenizerUse use_;
  StoredTokenizer result_;
};

/// The files that the loaders without tokenizer.json read, such as BertWordPieceTokenizer and the slow tokenizers of
/// `transformers`. One whose lines cannot hold the tokens is left out.
[[gnu::cold]] inline void write_vocabulary_files(const TokenizerPipeline& pipeline,
                                                 const std::filesystem::path& folder) {
  const Vocabulary& vocabulary = pipeline.vocabulary();
  if (std::holds_alternative<WordPiece>(pipeline.model)) {
    std::string lines;
    for (std::int32_t id = 0; id < vocabulary.end_id(); ++id) {
      const std::string_view token = vocabulary.token(id);
      if (token.find('\n') != std::string_view::npos) return;
      lines.append(token).append("\n");
    }
    write_file(folder / "vocab.txt", lines);
  } else if (const auto* bpe = std::get_if<Bpe>(&pipeline.model)) {
    std::string lines = "#version: 0.2\n";
    for (const auto& [left, right] : bpe->merges()) {
      const std::string line = message(vocabulary.token(left), " ", vocabulary.token(right));
      if (std::count(line.begin(), line.end(), ' ') > 1 || line.find('\n') != std::string::npos) return;
      lines += line + "\n";
    }
    write_file(folder / "merges.txt", lines);
    write_file(folder / "vocab.json", vocabulary_json(vocabulary).dump());
  }
}

/// Writes a tokenizer's files, with `model_settings` added to tokenizer_config.json, into a folder that exists.
[[gnu::cold]] inline void write_tokenizer(const StoredTokenizer& tokenizer, const std::filesystem::path& folder,
                                          const Json& model_settings = Json::object()) {
  const TokenizerPipeline& pipeline = tokenizer.pipeline;
  Json settings = tokenizer.settings;
  settings.update(model_settings);
  for (const char* local_path : {"name_or_path", "tokenizer_file", "vocab_file", "special_tokens_map_file"}) {
    settings.erase(local_path);
  }
  Json& decoder = settings["added_tokens_decoder"] = Json::object();
  Json file = tokenizer.stages;
  file.update({{"version", "1.0"}, {"truncation", nullptr}, {"padding", nullptr}, {"added_tokens", Json::array()}});
  for (const AddedToken& token : pipeline.added_tokens()) {
    decoder[std::to_string(token.id)] = added_token_json(token);
    file["added_tokens"].emplace_back(added_token_json(token))["id"] = token.id;
  }
  file["model"] = std::visit([](const auto& model) { return model_json(model); }, pipeline.model);
  // special_tokens_map.json gives tokens as bare objects, which transformers does not accept in this file.
  const auto to_plain_token = [](Json& value) {
    if (value.is_object() && value.contains("content")) value = Json(value["content"]);
  };
  for (Json& value : settings) {
    to_plain_token(value);
    if (value.is_array()) std::for_each(value.begin(), value.end(), to_plain_token);
  }
  write_file(folder / "tokenizer.json", file.dump(2) + "\n");
  write_file(folder / "tokenizer_config.json", settings.dump(2) + "\n");
  write_vocabulary_files(pipeline, folder);
}

}  // namespace halfstep::detail
