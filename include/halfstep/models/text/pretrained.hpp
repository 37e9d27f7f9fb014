#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/io/adapter.hpp>
#include <halfstep/io/weights.hpp>
#include <halfstep/models/load_options.hpp>
#include <halfstep/models/output_layer.hpp>
#include <halfstep/models/text/any_config.hpp>
#include <halfstep/text/tokenizer.hpp>

#include <filesystem>
#include <string>

// Hugging Face folders, for any model whose `config()` is a TextArchitecture.
namespace halfstep {
namespace detail {

template <class Model>
concept HasTextConfig = TextArchitecture<std::remove_cvref_t<decltype(std::declval<const Model&>().config())>>;

template <class Model>
constexpr HeadKind head_of() {
  if (requires(const Model& model) { model.output(); }) return HeadKind::classifier;
  if (requires { Model::tags_tokens; }) return HeadKind::tags;
  if (requires { typename Model::Logits; }) return HeadKind::span;
  return requires { &Model::next_token_loss; }
  ? HeadKind::next_token : HeadKind::none;
}

/// Whether a path is that of one of these layers, or of something in one.
bool lies_in(const std::string& path, const std::vector<std::string>& layers);

bool is_word_table(const std::string& path, const TextModelInfo& info);

/// A decoder's tokenizer may add no token, but a model needs one. So an empty text gets one of padding.
void fill_empty(std::vector<Encoding>& texts, const TextModelInfo& info);

LoadReport load_text_model(Runtime& runtime, const ParameterList& parameters, const AnyTextConfig& config,
                           HeadKind head, const std::filesystem::path& folder, const LoadOptions& options = {});

void save_text_model(const ParameterList& parameters, const AnyTextConfig& config, HeadKind head,
                     const Tokenizer& tokenizer, const std::filesystem::path& folder);

/// With the settings that give the model its input in `transformers`, into a folder that exists.
void write_model_tokenizer(const AnyTextConfig& config, const Tokenizer& tokenizer,
                           const std::filesystem::path& folder);

AdapterCard adapter_card(const AnyTextConfig& config, HeadKind head, const std::string& base_model);

/// A stored classifier's last layer, with every digit that the file has.
OutputLayer read_output_layer(const AnyTextConfig& config, const std::filesystem::path& folder);

/// What none of `formats` can load is refused before its weights are downloaded.
std::filesystem::path fetch_one_of(TextFormats formats, const std::string& name_or_folder, const HubOptions& options,
                                   const std::vector<std::string>& further_files = {});

}  // namespace detail

/// Loads a text model, bare or with a head, from a Hugging Face folder, with its PEFT adapter merged in if it has one.
/// A missing encoder tensor is an error. A classifier for the same labels is kept, in any order. One that the folder
/// lacks, or has for other labels, gets new values, unless `options` keeps it. If the model has a larger vocabulary
/// than the folder, each added token starts as the mean of the others.
///
/// The file's names may have a prefix such as `bert.` or not, and may call a norm's weights `gamma` and `beta`. Every
/// name and shape is checked before any weight changes. Other heads, activation, epsilon, window, rotary positions or
/// RoBERTa padding id than the model has are an error. A missing pooler gets new values, and so does a head for other
/// answer types or another `problem`; in an inference context, that is a warning.
///
/// An adapter applies to the weights beside it, or else to the model that its `base_model_name_or_path` names. A
/// relative path starts from the working directory, as in PEFT. The base model supplies the settings and the tokenizer
/// if the folder has none.
template <class D, detail::HasTextConfig Model>
LoadReport load_pretrained(const Context<D>& context, Model& model, const std::filesystem::path& folder,
                           const LoadOptions& options = {}) {
  return detail::load_text_model(detail::runtime_of(context), detail::parameters_of<detail::Use::values, D>(model),
                                 detail::any_config(model.config()), detail::head_of<Model>(), folder, options);
}

/// Writes one as a folder that `transformers` and load_pretrained open. It replaces all the files of any model there,
/// at once.
///
/// It writes the master weights, and refuses a model that still has LoRA adapters.
template <detail::HasTextConfig Model>
void save_pretrained(Model& model, const Tokenizer& tokenizer, const std::filesystem::path& folder) {
  detail::save_text_model(detail::parameters_of<detail::Use::values>(model), detail::any_config(model.config()),
                          detail::head_of<Model>(), tokenizer, folder);
}

/// Its adapter also records the model's task, and a head's labels and settings.
template <detail::HasTextConfig Model>
void save_adapter(Model& model, const std::string& base_model, const std::filesystem::path& folder) {
  detail::write_adapter(detail::parameters_of<detail::Use::values>(model), detail::linear_layers(model),
                        detail::adapter_card(detail::any_config(model.config()), detail::head_of<Model>(), base_model),
                        folder);
}

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TEXT
#include <halfstep/models/text/pretrained.ipp>
#endif
