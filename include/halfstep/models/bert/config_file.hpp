#pragma once

#include <halfstep/models/bert/bert_config.hpp>

#include <filesystem>
#include <string>

// BertConfig to and from the config.json of `transformers`.
namespace halfstep {
namespace detail {

/// What lies on a model's encoder.
enum class HeadKind { none, classifier, span };

inline SpanHead default_span_head(Architecture architecture) {
  return {.dropout = architecture == Architecture::distilbert ? 0.1 : 0};
}

/// The text of config.json.
std::string config_text(const BertConfig& config, HeadKind head);

/// Refuses a config.json whose encoder we cannot build.
void check_bert_config(const std::filesystem::path& file);

}  // namespace detail

/// Reads a model folder's config.json. `labels` and `span_head` are empty unless the model has such a head.
BertConfig read_bert_config(const std::filesystem::path& folder);

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TEXT
#include <halfstep/models/bert/config_file.ipp>
#endif
