#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/io/adapter.hpp>
#include <halfstep/io/weights.hpp>
#include <halfstep/models/bert/bert.hpp>
#include <halfstep/models/bert/config_file.hpp>
#include <halfstep/models/load_options.hpp>
#include <halfstep/models/output_layer.hpp>
#include <halfstep/text/tokenizer.hpp>

#include <filesystem>
#include <string>

namespace halfstep {
namespace detail {

template <class Model>
inline constexpr HeadKind head_of = HeadKind::none;
template <class P, class D, class Wide>
inline constexpr HeadKind head_of<BertClassifier<P, D, Wide>> = HeadKind::classifier;
template <class P, class D, class Wide>
inline constexpr HeadKind head_of<BertAnswerer<P, D, Wide>> = HeadKind::span;

template <class Model>
inline constexpr bool is_bare_bert = false;
template <class P, class D, class Wide>
inline constexpr bool is_bare_bert<Bert<P, D, Wide>> = true;

LoadReport load_bert(Runtime& runtime, const ParameterList& parameters, const BertConfig& config,
                     const std::filesystem::path& folder, const LoadOptions& options = {});

void save_bert(const ParameterList& parameters, const BertConfig& config, HeadKind head, const Tokenizer& tokenizer,
               const std::filesystem::path& folder);

/// With the settings that give the model its input in `transformers`, into a folder that exists.
void write_model_tokenizer(const BertConfig& config, const Tokenizer& tokenizer, const std::filesystem::path& folder);

AdapterCard adapter_card(const BertConfig& config, HeadKind head, const std::string& base_model);

/// A stored classifier's last layer, with every digit that the file has.
OutputLayer read_output_layer(const BertConfig& config, const std::filesystem::path& folder);

}  // namespace detail

/// `fetch_model` for BERT and its relatives. What cannot be loaded is refused before its weights are downloaded.
std::filesystem::path fetch_text_model(const std::string& name_or_folder, const HubOptions& options = {});

/// Loads a Bert, a BertClassifier or a BertAnswerer from a Hugging Face folder, with its PEFT adapter merged in if it
/// has one. A missing encoder tensor is an error. A classifier for the same labels is kept, in any order. One that the
/// folder lacks, or has for other labels, gets new values, unless `options` keeps it. If the model has a larger
/// vocabulary than the folder, each added token starts as the mean of the others.
template <class D, class Model>
LoadReport load_pretrained(const Context<D>& context, Model& model, const std::filesystem::path& folder,
                           const LoadOptions& options = {}) {
  return detail::load_bert(detail::runtime_of(context), detail::parameters_of<detail::Use::values, D>(model),
                           model.config(), folder, options);
}

/// Writes any of those three as a folder that `transformers` and load_pretrained open. It replaces all the files of any
/// model there, at once.
template <class Model>
void save_pretrained(Model& model, const Tokenizer& tokenizer, const std::filesystem::path& folder) {
  detail::save_bert(detail::parameters_of<detail::Use::values>(model), model.config(), detail::head_of<Model>,
                    tokenizer, folder);
}

/// The adapter of any of those three also records the model's task, and a head's labels and settings.
template <class Model>
requires(detail::head_of<Model> != detail::HeadKind::none ||
         detail::is_bare_bert<Model>) void save_adapter(Model& model, const std::string& base_model,
                                                        const std::filesystem::path& folder) {
  detail::write_adapter(detail::parameters_of<detail::Use::values>(model), detail::linear_layers(model),
                        detail::adapter_card(model.config(), detail::head_of<Model>, base_model), folder);
}

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TEXT
#include <halfstep/models/bert/pretrained.ipp>
#endif
