#pragma once

#include <halfstep/io/weights.hpp>
#include <halfstep/models/bert/bert.hpp>
#include <halfstep/models/bert/config_file.hpp>
#include <halfstep/nn/lora.hpp>
#include <halfstep/text/tokenizer.hpp>

#include <filesystem>
#include <string>
#include <vector>

namespace halfstep {
namespace detail {

/// With and without the architecture's prefix, and with the norms' names from TensorFlow.
inline std::vector<std::string> stored_names(const std::string& path, const std::string& prefix) {
  std::vector<std::string> names = with_and_without(prefix, path);
  for (const auto& [ours, theirs] : {std::pair<std::string, std::string>{"weight", "gamma"}, {"bias", "beta"}}) {
    if (!path.ends_with(".LayerNorm." + ours)) continue;
    for (int i = 0; i < 2; ++i) names.push_back(names[i].substr(0, names[i].size() - ours.size()) + theirs);
  }
  return names;
}

template <class Model>
inline constexpr HeadKind head_of = HeadKind::none;
template <class P, class D, class Wide>
inline constexpr HeadKind head_of<BertClassifier<P, D, Wide>> = HeadKind::classifier;
template <class P, class D, class Wide>
inline constexpr HeadKind head_of<BertAnswerer<P, D, Wide>> = HeadKind::span;

inline bool lies_in(const std::string& path, const char* layer) {
  return layer != nullptr && path.starts_with(message(layer, "."));
}

inline bool is_word_table(const std::string& path, const BertConfig& config) {
  return path.ends_with(message(family_of(config).names.words, ".weight"));
}

}  // namespace detail

/// Loads a Bert, a BertClassifier or a BertAnswerer from a Hugging Face folder. A missing encoder tensor is an error.
/// A head that the folder lacks, or that it has for other labels, gets new values; the report and the context's log say
/// so. If the model has a larger vocabulary than the folder, each added token starts as the mean of the others.
template <class D, class Model>
LoadReport load_pretrained(const Context<D>& context, Model& model, const std::filesystem::path& folder) {
  const BertConfig stored = read_bert_config(folder);
  detail::require(stored.architecture == model.config().architecture, folder.string(), " holds a '",
                  detail::family_of(stored).model_type, "' model, not a '",
                  detail::family_of(model.config()).model_type, "'");
  // These have no shape, so the tensors would fit and compute something else.
  detail::require(stored.heads == model.config().heads && stored.activation == model.config().activation &&
                      stored.layer_norm_epsilon == model.config().layer_norm_epsilon,
                  folder.string(),
                  ": the model's heads, activation or layer_norm_epsilon are not those of config.json; start from "
                  "read_bert_config");
  const detail::Family& family = detail::family_of(stored);
  detail::require(!family.positions_follow_padding || stored.padding_id == model.config().padding_id, folder.string(),
                  ": the positions follow the padding id ", stored.padding_id, ", but the model's is ",
                  model.config().padding_id);
  const std::string prefix = detail::message(family.prefix, ".");
  const bool same_head =
      !stored.labels.empty() && stored.labels == model.config().labels && stored.problem == model.config().problem;
  const auto& span_head = model.config().span_head;
  const bool same_types = stored.span_head && span_head && stored.span_head->answer_types == span_head->answer_types;
  const auto outdated = [&](const std::string& path) {
    return (!same_head && detail::lies_in(path, family.head.output)) ||
           (!same_types && detail::lies_in(path, detail::answer_type_layer));
  };
  const auto names = [&](const std::string& path) {
    return outdated(path) ? std::vector<std::string>{} : detail::stored_names(path, prefix);
  };
  const Index added_tokens = std::max<Index>(0, model.config().vocabulary - stored.vocabulary);
  const auto added_rows = [&](const std::string& path) {
    return detail::is_word_table(path, stored) ? added_tokens : 0;
  };
  const auto may_be_fresh = [&](const std::string& path) {
    // A head with a hidden layer is stored without the pooler.
    if (path.starts_with("pooler.") || path.starts_with(prefix + "pooler."))
      return !same_head || family.head.hidden != nullptr;
    return outdated(path) || detail::is_adapter_weight(path) ||
           (!same_head && detail::lies_in(path, family.head.hidden)) ||
           (!stored.span_head && detail::lies_in(path, detail::span_layer));
  };
  LoadReport report =
      detail::load_archive(context, model, detail::TensorArchive(folder), {names, may_be_fresh, added_rows});
  std::erase_if(report.unused, [](const std::string& name) { return name.ends_with(".position_ids"); });
  if (added_tokens > 0)
    context.log(detail::message("New, and so untrained: the embeddings of ", added_tokens, " added tokens"));
  detail::log_report(context, report);
  return report;
}

/// Writes any of those three as a folder that `transformers` and load_pretrained open.
template <class Model>
void save_pretrained(Model& model, const Tokenizer& tokenizer, const std::filesystem::path& folder) {
  for_each_parameter(model, [](const std::string& path, auto& /*parameter*/) {
    detail::require(!detail::is_adapter_weight(path), "save_pretrained: transformers would ignore '", path,
                    "'; call merge_lora first, or save_adapter");
  });
  const std::string config = detail::config_text(model.config(), detail::head_of<Model>);
  save_weights(model, folder / "model.safetensors");
  detail::write_file(folder / "config.json", config);
  tokenizer.save(folder);
}

}  // namespace halfstep
