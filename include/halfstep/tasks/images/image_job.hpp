#pragma once

#include <halfstep/tasks/images/backbone.hpp>
#include <halfstep/tasks/images/image_inputs.hpp>
#include <halfstep/tasks/images/image_parts.hpp>

namespace halfstep::detail::tasks::image_task {

class ImageJob final : public ClassifierJob {
 public:
  /// A new model has no folder.
  ImageJob(std::string name, const std::filesystem::path& folder, std::unique_ptr<Backbone> backbone,
           const ImageClassificationOptions& options)
      : ClassifierJob(options.labels, stored_head(settings_of(backbone->config()), folder), options.skip_faulty, true),
        name_(std::move(name)),
        backbone_(std::move(backbone)),
        model_(settings_of(backbone_->config())),
        options_(options) {
    model_folder = folder;
    log = options.log;
    fp32_layers = options.fp32_layers;
  }

  void require_head() const override { require_stored_head(name_, " has no classifier"); }

  void check_options(const std::vector<Selection>& data) const override {
    const auto has_listing = [](const Selection& part) {
      return part.source && part.source_as<ImageSet>().has_listing;
    };
    const std::string columns =
        options_.label_column + options_.image_path + options_.image_column + options_.id_column;
    require(columns.empty() || std::any_of(data.begin(), data.end(), has_listing),
            "a flag names a column, but no input is a table or a TFRecord file; give the table, not the folder of its "
            "images");
  }

  Training prepare_training(const Selection& all, const Preparation& run) override {
    const auto& source = all.source_as<ImageSet>();
    const bool first_recipe = run.version == RecipeVersion::first;
    require(!run.options.group_by_length, "--group-by-length is for text models");
    require(source.doubt.empty() || options_.labels.exact || first_recipe, source.doubt,
            "; give the folder that holds the classes, or --exact-labels if the top folders are the classes");
    require(source.first_unlabelled.empty() || options_.skip_faulty, source.first_unlabelled, ": the label is empty");
    Training training{.examples = choose_head(with_labels(all), run)};
    const Selection& examples = training.examples;
    const Index size = examples.size();
    training.example_count = size;
    training.left_out = all.size() - size;
    training.has_rare_labels = rate_factor_ < 1;
    trained_on_ = all.source;
    training.fingerprint = fingerprint_of(examples, run.version);
    // A run that is shorter than an epoch would take longer to check its images than to train.
    const bool glimpse = run.options.max_steps > 0 && run.options.max_steps < size / run.options.batch;
    check_images(examples, run, glimpse);

    model_.labels = head_.labels;
    model_.problem = head_.problem;
    model_.task_settings.clear();
    head_.record(model_.task_settings);
    if (source.has_listing) model_.task_settings["label_column"] = source.label_columns[0];
    backbone_->set_head(model_);
    other_file_bytes += (run.options.lora > 0 ? 2 : 1) * 100 * std::ssize(head_.labels);
    training.recipe = backbone_->prepare_training(run.options, size, model_folder.empty(), log);
    training.recipe.last_layers = {last_layer()};
    training.recipe.readers = readers(run.factory);

    auto inputs = std::make_unique<ImageInputs>(examples, model_.preprocessing);
    inputs->targets = targets_of(examples, run.version);
    inputs->targets.values = scale_.inverse()(std::move(inputs->targets.values));
    inputs->outputs = std::ssize(head_.labels);
    inputs->seed = run.factory.context.options().seed;
    const bool flips = options_.flip.value_or(first_recipe);
    if (options_.augment) inputs->augmentation = AugmentationOptions{.min_area = options_.min_crop, .flip = flips};
    if (options_.balance_classes) {
      require(head_.problem == Problem::single_label, "--balance-classes needs one class for each image");
      inputs->sampler.emplace(inputs->targets.classes, inputs->seed);
      prior_.clear();
    }
    training.inputs = std::move(inputs);
    training.settings = head_settings();
    training.settings["image_size"] = message(model_.preprocessing.size);
    training.settings["augmentation"] =
        options_.augment ? message("crops from ", options_.min_crop, flips ? ", mirrored" : "") : "none";
    training.settings["balance_classes"] = options_.balance_classes ? "yes" : "no";
    training.settings["dropout"] = message(model_.dropout, " and ", model_.drop_connect);
    return training;
  }

  std::unique_ptr<ScoredSet> prepare_scoring(const Selection& all, const Preparation& run) override {
    std::unique_ptr<ClassifierSet> set = start_set(all, run);
    const Selection& examples = set->examples;
    const auto none = std::count(set->targets.classes.begin(), set->targets.classes.end(), -1);
    require(none < examples.size(), "every validation label is empty");
    if (none > 0)
      log(message(none, " validation images have an empty label. They are of no class, and count only in `gap`."));
    if (examples.ignores_labels) {
      examples.source_as<ImageSet>().require_one_decodable(examples);
    } else if (run.trains) {
      check_images(examples, run, false);
    }
    set->inputs = std::make_unique<ImagesInOrder>(examples, model_.preprocessing);
    set->fingerprint = fingerprint_of(examples, run.version);
    set->readers = readers(run.factory);
    return set;
  }

  std::any network_spec() const override {
    return Parts::Spec{
        .config = backbone_->config(), .problem = model_.problem, .loss = loss_options_, .lora = backbone_->lora};
  }

  void load(Network& network) override {
    std::function<LoadReport(const LoadOptions&)> read;
    if (!model_folder.empty()) {
      read = [&](const LoadOptions& options) { return backbone_->load(network, model_folder, options); };
    }
    start_weights(network, read);
    const Index side = model_.preprocessing.size;
    log(message(name_, ": ", backbone_->architecture(), ", ", describe_size(network.parameters()), ", ",
                describe_head(), ", images of ", side, " x ", side));
    keep_digits(network, [&] { return backbone_->read_last_layer(model_folder); });
  }

  void save(Network& network, const std::filesystem::path& folder) override {
    in_own_units(network, [&] { backbone_->save(network, folder); });
  }

  std::optional<Index> layer_number(const std::string& path) const override { return backbone_->layer_number(path); }

 private:
  std::string last_layer() const override { return backbone_->last_layer(); }

  static Selection with_labels(const Selection& all) {
    const auto& source = all.source_as<ImageSet>();
    if (source.first_unlabelled.empty()) return all;
    std::vector<Index> rows;
    source.for_each_label(all, [&](Index row, const LabelCells& cells, const GetPlace& /*place*/) {
      if (!cells[0].empty()) rows.push_back(row);
    });
    require(!rows.empty(), "every training label is empty");
    return all.with(std::move(rows));
  }

  std::string fingerprint_of(const Selection& examples, RecipeVersion version) const {
    const auto& source = examples.source_as<ImageSet>();
    const Fingerprint& fingerprint = examples.source == trained_on_ ? source.labelled_fingerprint : source.fingerprint;
    if (!examples.rows || version == RecipeVersion::first) return fingerprint.text();
    Fingerprint rows;
    for (const Index row : *examples.rows) rows.add(row, fingerprint.checksum());
    return rows.text();
  }

  /// Of many images, a resumed run has done it before.
  void check_images(const Selection& examples, const Preparation& run, bool glimpse) const {
    const bool many = examples.size() > 10'000;
    if (run.only_plans || (many && (glimpse || run.resumes))) return;
    if (many) log(message("Checking that all ", examples.size(), " images can be decoded"));
    examples.source_as<ImageSet>().require_decodable(examples);
  }

  /// A GPU needs thousands of images a second, and a thread decodes a few hundred.
  static int readers(const NetworkFactory& factory) {
    const int given = factory.context.options().threads;
    const Group* group = runtime_of(factory.context).group();
    const int threads = given > 0 ? given : group != nullptr ? group->threads : available_threads();
    return factory.on_gpu ? threads : std::max(1, threads / 4);
  }

  std::string name_;
  std::unique_ptr<Backbone> backbone_;
  ModelSettings model_;
  ImageClassificationOptions options_;
  std::shared_ptr<const ExampleSource> trained_on_;
};

}  // namespace halfstep::detail::tasks::image_task
