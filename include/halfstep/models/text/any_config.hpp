#pragma once

#include <halfstep/models/text/text_config.hpp>

#include <any>
#include <filesystem>
#include <span>
#include <string>

// A config of any architecture, to and from the config.json of `transformers`.
namespace halfstep {
namespace detail {

/// What lies on a model's encoder.
enum class HeadKind { none, classifier, span, next_token, tags };

struct AnyTextConfig;

/// An architecture without its type.
struct TextFormat {
  std::span<const char* const> model_types;
  AnyTextConfig (*read)(ConfigFile& file);
  void (*write)(const AnyTextConfig& config, ConfigFile& file);
};
using TextFormats = std::span<const TextFormat* const>;

/// The tasks change the members that all configs have, and `typed_config` brings those changes along.
struct AnyTextConfig : TextConfig {
  Index vocabulary = 0;
  TextModelInfo info{};
  const TextFormat* format = nullptr;
  std::any typed{};
};

/// BertConfig has these members itself, since a base class would rule out designated initializers for them.
template <class From, class To>
void copy_shared_settings(const From& from, To& to) {
  to.vocabulary = from.vocabulary;
  to.labels = from.labels;
  to.problem = from.problem;
  to.span_head = from.span_head;
  to.wide_layers = from.wide_layers;
  to.max_length = from.max_length;
  to.pairs = from.pairs;
  to.task_settings = from.task_settings;
  to.transformers_version = from.transformers_version;
  if constexpr (requires { to.passed_on = from.passed_on; }) to.passed_on = from.passed_on;
  to.tags = from.tags;
}

template <class Config>
Config typed_config(const AnyTextConfig& any) {
  auto config = std::any_cast<Config>(any.typed);
  copy_shared_settings(any, config);
  return config;
}

template <class Config>
AnyTextConfig any_config(const Config& config);

template <class Config>
AnyTextConfig read_settings_of(ConfigFile& file) {
  Config config{};
  config.visit_settings(file);
  return any_config(config);
}

template <class Config>
void write_settings_of(const AnyTextConfig& config, ConfigFile& file) {
  typed_config<Config>(config).visit_settings(file);
}

template <class Config>
inline constexpr TextFormat text_format{
    .model_types = Config::model_types, .read = &read_settings_of<Config>, .write = &write_settings_of<Config>};

template <TextArchitecture... Configs>
inline constexpr const TextFormat* text_formats[] = {&text_format<Configs>...};

template <class Config>
AnyTextConfig any_config(const Config& config) {
  AnyTextConfig any;
  copy_shared_settings(config, any);
  any.info = config.describe();
  if (any.info.model_type.empty()) any.info.model_type = Config::model_types[0];
  if (any.info.answerer_prefix.empty()) any.info.answerer_prefix = any.info.prefix;
  any.format = &text_format<Config>;
  any.typed = config;
  return any;
}

/// The text of config.json.
std::string config_text(const AnyTextConfig& config, HeadKind head);

/// Refuses a config.json whose encoder none of these can build.
void check_text_config(const std::filesystem::path& file, TextFormats formats);

AnyTextConfig read_text_config(const std::filesystem::path& folder, TextFormats formats);

}  // namespace detail

/// Reads a model folder's config.json. `labels`, `span_head` and `tags` are empty unless the model has such a head.
///
/// It takes the forms of `transformers` 4 and 5, and saving writes one that both read. A file may count up to 1,048,576
/// labels that it does not name. Another architecture, pruned heads, and a BERT with relative positions or as a decoder
/// are refused by name.
template <TextArchitecture Config>
Config read_config(const std::filesystem::path& folder) {
  return detail::typed_config<Config>(detail::read_text_config(folder, detail::text_formats<Config>));
}

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TEXT
#include <halfstep/models/text/any_config.ipp>
#endif
