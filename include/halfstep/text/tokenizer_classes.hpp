#pragma once

// A tokenizer class of transformers takes only the tokens from tokenizer.json, and builds the other stages from its
// settings. Each class here describes those stages as tokenizer.json would.

#include <halfstep/io/json.hpp>
#include <halfstep/tensor/error.hpp>
#include <halfstep/text/model_json.hpp>
#include <halfstep/text/pipeline.hpp>
#include <halfstep/text/stages_json.hpp>
#include <halfstep/text/tokenizer_json.hpp>

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <variant>

namespace halfstep::detail {

inline constexpr std::array stage_names{"normalizer", "pre_tokenizer", "post_processor", "decoder"};

/// A tokenizer, with the descriptions that it must save again.
struct StoredTokenizer {
  TokenizerPipeline pipeline;
  Json settings = Json::object();  ///< tokenizer_config.json
  Json stages = Json::object();    ///< The members of tokenizer.json that `stage_names` lists.
};

/// In the order of their ids in a new vocabulary.
inline constexpr std::array<std::pair<const char*, const char*>, 5> bert_special_tokens{{{"pad_token", "[PAD]"},
                                                                                         {"unk_token", "[UNK]"},
                                                                                         {"cls_token", "[CLS]"},
                                                                                         {"sep_token", "[SEP]"},
                                                                                         {"mask_token", "[MASK]"}}};

/// Changes a tokenizer as each class's constructor would.
class ClassBuilder {
 public:
  /// The places name the settings and the vocabulary in errors.
  ClassBuilder(StoredTokenizer& tokenizer, const std::string& settings_place, std::string vocabulary_place = {})
      : tokenizer_(tokenizer),
        stages_(tokenizer.stages),
        settings_(tokenizer.settings, settings_place),
        vocabulary_place_(std::move(vocabulary_place)) {}

  void bert_stages() {
    for (const auto& [key, token] : bert_special_tokens) tokenizer_.settings.emplace(key, token);
    const bool lower = settings_["do_lower_case"].boolean_or(true);
    stages_["normalizer"] = {{"type", "BertNormalizer"},
                             {"clean_text", true},
                             {"handle_chinese_chars", settings_["tokenize_chinese_chars"].boolean_or(true)},
                             {"strip_accents", settings_["strip_accents"].boolean_or(lower)},
                             {"lowercase", lower}};
    stages_["pre_tokenizer"] = stage("BertPreTokenizer");
    auto& model = std::get<WordPiece>(tokenizer_.pipeline.model);
    model = WordPiece{std::move(model.vocabulary)};
    model.unknown_id = unknown_token_id(model.vocabulary, token("unk_token").content, vocabulary_place_);
    stages_["decoder"] = {{"type", "WordPiece"}, {"prefix", model.prefix}, {"cleanup", true}};
  }
  void bert_template() {
    stages_["post_processor"] = {
        {"type", "BertProcessing"}, {"cls", with_id("cls_token")}, {"sep", with_id("sep_token")}};
  }

  void mpnet_stages() {
    name_tokens({{"unk_token", "[UNK]"}});
    name_tokens_as_roberta();
    strip_before_mask();
    bert_stages();
  }
  void mpnet_template() {
    roberta_template();
    stages_["post_processor"].update({{"trim_offsets", true}, {"add_prefix_space", false}});
  }

  void roberta_stages() {
    name_tokens_as_roberta();
    const auto byte_level = [](bool prefix) {
      return Json{{"type", "ByteLevel"}, {"add_prefix_space", prefix}, {"trim_offsets", true}, {"use_regex", true}};
    };
    stages_["normalizer"] = nullptr;
    stages_["pre_tokenizer"] = byte_level(settings_["add_prefix_space"].boolean_or(false));
    stages_["decoder"] = byte_level(true);
    auto& model = std::get<Bpe>(tokenizer_.pipeline.model);
    model.unknown_id.reset();
    model.byte_ids.clear();
    model.fuse_unknown = model.ignore_merges = false;
  }
  void roberta_template() {
    stages_["post_processor"] = {{"type", "RobertaProcessing"},
                                 {"cls", with_id("cls_token")},
                                 {"sep", with_id("sep_token")},
                                 {"trim_offsets", settings_["trim_offsets"].boolean_or(true)},
                                 {"add_prefix_space", settings_["add_prefix_space"].boolean_or(false)}};
  }

  void xlm_roberta_stages() {
    name_tokens_as_roberta();
    stages_["normalizer"] = precompiled_of_file();
    sentencepiece_stages(settings_["add_prefix_space"].boolean_or(true), 3);
  }
  void xlm_roberta_template() {
    const Item start{"bos_token", 0}, end{"eos_token", 0};
    set_template({start, {"A", 0}, end}, {start, {"A", 0}, end, end, {"B", 0}, end});
  }

  void xlnet_stages() {
    name_xlnet_tokens();
    const auto quotes = [](const char* pattern) {
      return Json{{"type", "Replace"}, {"pattern", {{"String", pattern}}}, {"content", "\""}};
    };
    Json steps = Json::array({quotes("``"), quotes("''"), stage("NFKD"), stage("StripAccents")});
    if (settings_["do_lower_case"].boolean_or(false)) steps.push_back(stage("Lowercase"));
    if (Json table = precompiled_of_file(); !table.is_null()) steps.push_back(std::move(table));
    stages_["normalizer"] = {{"type", "Sequence"}, {"normalizers", std::move(steps)}};
    sentencepiece_stages(true, settings_["unk_id"] ? read_token_id(settings_["unk_id"]) : 0);
  }
  void xlnet_template() {
    // Once saved, this makes transformers pass on the segments that the model was trained with.
    tokenizer_.settings.emplace("model_input_names", Json::array({"input_ids", "token_type_ids", "attention_mask"}));
    set_template({{"A", 0}, {"sep_token", 0}, {"cls_token", 2}},
                 {{"A", 0}, {"sep_token", 0}, {"B", 1}, {"sep_token", 1}, {"cls_token", 2}});
  }

 private:
  /// Text A or B, or the setting that names a special token; and a type id.
  using Item = std::pair<std::string, unsigned>;

  static Json stage(const char* type) { return {{"type", type}}; }
  AddedToken token(const std::string& key) const { return read_added_token(settings_[key], true); }

  Json with_id(const std::string& key) {
    const AddedToken named = token(key);
    return Json::array({named.content, static_cast<unsigned>(tokenizer_.pipeline.add_token(named))});
  }

  void name_tokens(std::initializer_list<std::pair<const char*, const char*>> defaults) {
    for (const auto& [key, content] : defaults) tokenizer_.settings.emplace(key, content);
  }

  void name_tokens_as_roberta() {
    name_tokens({{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}, {"pad_token", "<pad>"}});
    name_tokens({{"sep_token", "</s>"}, {"cls_token", "<s>"}, {"mask_token", "<mask>"}});
  }

  void strip_before_mask() {
    if (Json& mask = tokenizer_.settings["mask_token"]; mask.is_string()) mask = {{"content", mask}, {"lstrip", true}};
  }

  void name_xlnet_tokens() {
    name_tokens({{"sep_token", "<sep>"}, {"cls_token", "<cls>"}});
    name_tokens_as_roberta();
    strip_before_mask();
    if (!settings_["extra_special_tokens"].json().is_array()) {
      tokenizer_.settings.emplace("additional_special_tokens", Json::array({"<eop>", "<eod>"}));
    }
  }

  void sentencepiece_stages(bool prefix, std::int32_t unknown_id) {
    const Json metaspace = {{"type", "Metaspace"},
                            {"replacement", "\u2581"},
                            {"prepend_scheme", prefix ? "always" : "never"},
                            {"split", true}};
    stages_["pre_tokenizer"] = {{"type", "Sequence"},
                                {"pretokenizers", Json::array({stage("WhitespaceSplit"), metaspace})}};
    stages_["decoder"] = metaspace;
    auto& model = std::get<Unigram>(tokenizer_.pipeline.model);
    if (unknown_id >= model.vocabulary.end_id()) {
      fail(vocabulary_place_, ": the vocabulary lacks id ", unknown_id, ", the token for unknown words");
    }
    model.unknown_id = unknown_id;
  }

  /// The only normalizer that a class keeps. Null if there is none.
  Json precompiled_of_file() const {
    const JsonView normalizer = JsonView(stages_, vocabulary_place_)["normalizer"];
    if (stage_type(normalizer) == "Precompiled") return normalizer.json();
    if (stage_type(normalizer) != "Sequence") return nullptr;
    for (const JsonView& inner : normalizer["normalizers"].elements()) {
      if (stage_type(inner) == "Precompiled") return inner.json();
    }
    return nullptr;
  }

  void set_template(std::initializer_list<Item> single, std::initializer_list<Item> pair) {
    Json& result = stages_["post_processor"] = stage("TemplateProcessing");
    for (const auto& [key, items] : {std::pair("single", single), std::pair("pair", pair)}) {
      for (const auto& [name, type_id] : items) {
        const bool is_text = name == "A" || name == "B";
        const std::string id = is_text ? name : token(name).content;
        result[key].push_back({{is_text ? "Sequence" : "SpecialToken", {{"id", id}, {"type_id", type_id}}}});
        if (is_text) continue;
        result["special_tokens"][id] = {
            {"id", id}, {"ids", Json::array({with_id(name)[1]})}, {"tokens", Json::array({id})}};
      }
    }
  }

  StoredTokenizer& tokenizer_;
  Json& stages_;
  JsonView settings_;
  std::string vocabulary_place_;
};

struct TokenizerClass {
  const char* name;
  const char* model_type;  ///< In config.json, where no class is named.
  const char* model;
  void (ClassBuilder::*stages)();
  void (ClassBuilder::*post_processor)();
};

inline constexpr std::array<TokenizerClass, 6> tokenizer_classes{{
    {"BertTokenizer", "bert", "WordPiece", &ClassBuilder::bert_stages, &ClassBuilder::bert_template},
    {"DistilBertTokenizer", "distilbert", "WordPiece", &ClassBuilder::bert_stages, &ClassBuilder::bert_template},
    {"MPNetTokenizer", "mpnet", "WordPiece", &ClassBuilder::mpnet_stages, &ClassBuilder::mpnet_template},
    {"RobertaTokenizer", "roberta", "BPE", &ClassBuilder::roberta_stages, &ClassBuilder::roberta_template},
    {"XLMRobertaTokenizer", "xlm-roberta", "Unigram", &ClassBuilder::xlm_roberta_stages,
     &ClassBuilder::xlm_roberta_template},
    {"XLNetTokenizer", "xlnet", "Unigram", &ClassBuilder::xlnet_stages, &ClassBuilder::xlnet_template},
}};
inline constexpr const TokenizerClass& bert_class = tokenizer_classes[0];

/// Sets all but the post-processor, which needs the ids of added tokens.
inline void use_class(const TokenizerClass& chosen, StoredTokenizer& tokenizer, const std::string& settings_place,
                      const std::string& vocabulary_place) {
  if (const std::string found = tokenizer.pipeline.model_name(); found != chosen.model) {
    fail(vocabulary_place, " holds a ", found, " model, but ", chosen.name, " needs ", chosen.model,
         ". To follow the file as it stands, set tokenizer_class to PreTrainedTokenizerFast in ", settings_place);
  }
  tokenizer.settings["tokenizer_class"] = chosen.name;
  (ClassBuilder(tokenizer, settings_place, vocabulary_place).*chosen.stages)();
  read_text_stages({tokenizer.stages, settings_place}, tokenizer.pipeline);
}

inline void use_class_template(const TokenizerClass& chosen, StoredTokenizer& tokenizer,
                               const std::string& settings_place) {
  (ClassBuilder(tokenizer, settings_place).*chosen.post_processor)();
  const JsonView stages(tokenizer.stages, settings_place);
  tokenizer.pipeline.post_processor = read_post_processor(stages["post_processor"], tokenizer.pipeline.end_id());
}

}  // namespace halfstep::detail
