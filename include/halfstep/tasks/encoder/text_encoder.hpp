#pragma once

#include <halfstep/io/file.hpp>
#include <halfstep/models/text/pretrained.hpp>
#include <halfstep/tasks/adapter_card.hpp>
#include <halfstep/tasks/encoder/encoder_parts.hpp>
#include <halfstep/tasks/job.hpp>

#include <charconv>
#include <cmath>

namespace halfstep::detail::tasks {

/// A text model with its tokenizer, as the tasks on text open, adapt and save it.
class TextEncoder {
 public:
  TextEncoder(std::string own_name, std::string own_revision, AnyTextConfig own_config, Tokenizer own_tokenizer)
      : name(std::move(own_name)),
        revision(std::move(own_revision)),
        config(std::move(own_config)),
        tokenizer(std::move(own_tokenizer)) {
    require(tokenizer.size() <= config.vocabulary, name, ": the tokenizer has ", tokenizer.size(),
            " tokens, but the model only ", config.vocabulary);
  }

  /// A cased vocabulary then keeps its capitals, even if the stored head has only seen lower case. The first recipe did
  /// not look at the vocabulary.
  void take_training_tokenizer(const std::filesystem::path& folder, RecipeVersion version) {
    tokenizer =
        version == RecipeVersion::first ? load_tokenizer_as_transformers(folder) : Tokenizer::load_for_training(folder);
  }

  /// Adds tokens and adapters, and returns the recipe. Narrow models need higher rates, in about inverse proportion to
  /// a layer's size.
  Recipe prepare_training(const std::vector<std::string>& added_tokens, const FineTuneOptions& options) {
    require(options.lora == 0 || added_tokens.empty(), "--lora freezes the embeddings, so it excludes --add-tokens");
    has_added_tokens_ = !added_tokens.empty();
    if (has_added_tokens_) tokenizer = tokenizer.with_tokens(added_tokens);
    config.vocabulary = most(config.vocabulary, tokenizer.size());
    lora_ = options.lora;

    const TextModelInfo& info = config.info;
    const double usual_rate = std::min(1e-3, 5e-5 * std::pow(768 / static_cast<double>(info.width), 2));
    const Index usual_epochs = info.width < 768 ? 3 : 2;
    return {.adam_rate = (lora_ > 0 ? 5 : 1) * (info.learning_rate > 0 ? info.learning_rate : usual_rate),
            .epochs = info.epochs > 0 ? info.epochs : usual_epochs,
            .undecayed = info.undecayed};
  }

  /// The one that is given, or else the one that the model was trained with, or else `usual` if it takes so many
  /// tokens.
  Index max_length(std::optional<Index> given, Index usual) const {
    const Index length =
        given.value_or(least(config.max_length > 0 ? config.max_length : usual, config.info.max_tokens));
    require(length > 0, "--max-length must be positive, but is ", length);
    require(length <= config.info.max_tokens, "--max-length ", length, " is more than the ", config.info.max_tokens,
            " positions of ", name);
    return length;
  }

  void require_pairs() const {
    const std::vector<std::int32_t> types = tokenizer.encode_pair("a", "a").type_ids;
    const Index known = config.info.token_types;
    require(known == 0 || std::all_of(types.begin(), types.end(), [&](std::int32_t type) { return type < known; }),
            name, " cannot take pairs: its tokenizer gives more token types than the model has");
  }

  void check_frozen(const ParameterList& parameters) const {
    for (const NamedParameter& parameter : parameters) {
      require(!has_added_tokens_ || !parameter.frozen() || !is_word_table(parameter.path, config.info),
              "--freeze covers ", parameter.path, ", so the tokens of --add-tokens could not be learnt");
    }
  }

  EncoderSpec<AnyTextConfig> spec(const CrossEntropyOptions& loss = {}, std::any of_task = {}) const {
    return {{.lora = lora_, .loss = loss, .of_task = std::move(of_task)}, config};
  }

  std::string describe(const ParameterList& parameters) const {
    return message(name, ": ", config.info.layers, " layers, ", config.info.width, " wide, ",
                   describe_size(parameters));
  }

  std::optional<Index> layer_number(const std::string& path) const {
    for (const std::string& list : layer_lists(config.info)) {
      Index number = 0;
      if (!lies_in(path, {list})) continue;
      if (std::from_chars(&path[list.size() + 1], path.data() + path.size(), number).ec == std::errc()) return number;
    }
    return std::nullopt;
  }

  /// About how much the files beside the weights take.
  Index other_file_bytes() const {
    constexpr Index for_token = 130;
    const Index copies = lora_ > 0 ? 2 : 1;
    return copies * ((tokenizer.size() + std::ssize(config.labels)) * for_token + (Index{1} << 16));
  }

  /// Adapters are saved by themselves, and then merged.
  void save(Network& network, HeadKind head, const std::filesystem::path& folder) {
    if (lora_ > 0) save_and_merge_adapters(network, head, folder / adapter_subfolder);
    lora_ = 0;
    network.context.replicas().on_first(
        [&] { save_text_model(network.parameters(), config, head, tokenizer, folder); });
  }

  std::string name;
  std::string revision;
  AnyTextConfig config;
  Tokenizer tokenizer;

 private:
  void save_and_merge_adapters(Network& network, HeadKind head, const std::filesystem::path& folder) const {
    const AdapterCard base = card_for_base(name, revision);
    AdapterCard card = adapter_card(config, head, base.base_model);
    card.revision = base.revision;
    network.save_and_merge_adapters({.path = folder, .card = card});
    network.context.replicas().on_first([&] { write_model_tokenizer(config, tokenizer, folder); });
  }

  Index lora_ = 0;
  bool has_added_tokens_ = false;
};

}  // namespace halfstep::detail::tasks
