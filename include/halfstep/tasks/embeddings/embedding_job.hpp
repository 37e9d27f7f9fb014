#pragma once

#include <halfstep/tasks/embeddings/embedder.hpp>
#include <halfstep/tasks/embeddings/embedding_set.hpp>
#include <halfstep/tasks/embeddings/pooling_files.hpp>
#include <halfstep/tasks/encoder/encoder_job.hpp>

namespace halfstep::detail::tasks::embedding_task {

class EmbeddingJob final : public EncoderJob {
 public:
  explicit EmbeddingJob(const EncoderSetup<TextEmbeddingOptions>& setup)
      : EncoderJob(setup, HeadKind::none), options_(setup.options) {
    writes_embeddings = true;
    // An adapter may leave the pooling to its base model.
    const ModelPlaces places = locate_model(model_folder);
    files_ = PoolingFiles::read(is_file(model_folder / modules_file) ? model_folder : places.weights);
    const Tokenizer& tokenizer = encoder_.tokenizer;
    require(!files_.lowers_case || tokenizer.encode("A").ids == tokenizer.encode("a").ids, encoder_.name,
            ": do_lower_case in ", encoder_file, " is supported only with an uncased tokenizer");

    AnyTextConfig& config = encoder_.config;
    const Pooling usual = config.info.causal ? Pooling::last_token : Pooling::mean;
    settings_ = {.pooling = options_.pooling.value_or(files_.pooling.value_or(usual)), .scale = options_.scale};
    files_.pooling = settings_.pooling;
    config.max_length = files_.max_length > 0 ? files_.max_length : tokenizer_limit(places.tokenizer);
    config.max_length = encoder_.max_length(options_.max_length, 512);
    files_.max_length = config.max_length;
    config.labels.clear();
    config.pairs = false;
    config.task_settings.clear();
  }

  void require_head() const override {}

  Training prepare_training(const Selection& examples, const Preparation& run) override {
    settings_.texts_in_row = examples.source_as<TextRows>().texts_in_row;
    require(settings_.texts_in_row > 2 || least(run.options.batch, examples.size()) > 1,
            "an anchor's negatives are the batch's other positives, so a batch needs at least 2 rows");
    Training training{
        .examples = examples, .example_count = examples.size(), .recipe = prepare_encoder(options_.added_tokens, run)};
    // There is no new head to wait for, and a trained space is quickly spoilt.
    training.recipe.adam_rate *= 0.4;
    training.recipe.epochs = 1;
    training.recipe.splits_itself = true;
    unused_parameters = {"pooler."};
    if (!files_.prompts.empty()) files_.prompts["similarity_fn_name"] = "cosine";

    auto rows = std::make_unique<TokenizedRows>(examples, settings_.texts_in_row, text_settings());
    report_cut(*rows);
    training.fingerprint = rows->fingerprint.text();
    training.settings = {{"pooling", pooling_names[static_cast<int>(settings_.pooling)]},
                         {"scale", message(settings_.scale)}};
    training.inputs = std::move(rows);
    return training;
  }

  std::unique_ptr<ScoredSet> prepare_scoring(const Selection& examples, const Preparation& /*run*/) override {
    auto set = std::make_unique<EmbeddingSet>(examples, text_settings(), files_.normalizes, settings_.scale);
    report_cut(set->rows);
    if (!examples.ignores_labels && examples.size() > EmbeddingSet::rows_in_pool)
      log(message("Each anchor searches the texts of ", EmbeddingSet::rows_in_pool, " neighbouring rows."));
    return set;
  }

  void adopt(ScoredSet& /*set*/) override {}

  std::any network_spec() const override { return encoder_.spec({}, settings_); }

  void save(Network& network, const std::filesystem::path& folder) override {
    encoder_.save(network, HeadKind::none, folder);
    network.context.replicas().on_first([&] {
      for (const std::filesystem::path& place : {folder, folder / adapter_subfolder}) {
        if (is_folder(place)) files_.write(place, encoder_.config.info.width);
      }
    });
  }

 private:
  /// Where the newer releases of sentence-transformers keep the length. 0 for a model that is none of theirs.
  Index tokenizer_limit(const std::filesystem::path& folder) const {
    const std::filesystem::path file = folder / "tokenizer_config.json";
    if (!is_file(model_folder / modules_file) || !is_file(file)) return 0;
    const Json limit = read_json(file).value("model_max_length", Json());
    const auto all = static_cast<double>(encoder_.config.info.max_tokens);
    return static_cast<Index>(limit.is_number() ? std::clamp(limit.get<double>(), 0.0, all) : all);
  }

  TextSettings text_settings() const {
    return {.encoder = encoder_,
            .max_length = encoder_.config.max_length,
            .prompt = files_.prompt,
            .threads = options_.threads};
  }

  void report_cut(const TokenizedRows& rows) const {
    if (rows.cut > 0)
      log(message(rows.cut, " texts are cut to ", encoder_.config.max_length, " tokens; --max-length changes that."));
  }

  TextEmbeddingOptions options_;
  PoolingFiles files_;
  EmbedderSettings settings_;
};

}  // namespace halfstep::detail::tasks::embedding_task
