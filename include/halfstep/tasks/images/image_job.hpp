#pragma once

#include <halfstep/models/conv_net/pretrained_images.hpp>
#include <halfstep/models/stored_head.hpp>
#include <halfstep/tasks/images/image_inputs.hpp>
#include <halfstep/tasks/images/image_parts.hpp>
#include <halfstep/tasks/recipe.hpp>

namespace halfstep::detail::tasks::image_task {

class ImageJob final : public ClassifierJob {
 public:
  /// A new model has no folder.
  ImageJob(std::string name, const std::filesystem::path& folder, const ImageConfig& config,
           const ImageClassificationOptions& options)
      : ClassifierJob(options.labels, stored_head(config, folder), options.skip_faulty, true),
        name_(std::move(name)),
        config_(config),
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
    require(run.options.lora == 0 && !run.options.group_by_length, "--lora and --group-by-length are for text models");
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

    config_.labels = head_.labels;
    config_.problem = head_.problem;
    config_.task_settings.clear();
    head_.record(config_.task_settings);
    if (source.has_listing) config_.task_settings["label_column"] = source.label_columns[0];
    other_file_bytes += 100 * std::ssize(head_.labels);
    training.recipe = {.adam_rate = model_folder.empty() ? 2e-3 : 5e-4,
                       .epochs = 5,
                       .last_layers = {last_layer()},
                       .readers = readers(run.factory)};
    quicken_statistics(total_steps(trainer_options(run.options, training.recipe), size));
    // One image would set BatchNorm's statistics by itself.
    training.recipe.drop_last = size > run.options.batch && run.options.batch > 1 && size % run.options.batch == 1;

    auto inputs = std::make_unique<ImageInputs>(examples, config_.preprocessing);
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
    training.settings["image_size"] = message(config_.preprocessing.size);
    training.settings["augmentation"] =
        options_.augment ? message("crops from ", options_.min_crop, flips ? ", mirrored" : "") : "none";
    training.settings["balance_classes"] = options_.balance_classes ? "yes" : "no";
    training.settings["dropout"] = message(config_.dropout, " and ", config_.drop_connect);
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
    set->inputs = std::make_unique<ImagesInOrder>(examples, config_.preprocessing);
    set->fingerprint = fingerprint_of(examples, run.version);
    set->readers = readers(run.factory);
    return set;
  }

  std::any network_spec() const override { return Parts::Spec{.config = config_, .loss = loss_options_}; }

  void load(Network& network) override {
    std::function<LoadReport(const LoadOptions&)> read;
    if (!model_folder.empty()) {
      read = [&](const LoadOptions& options) {
        return load_conv_net(runtime_of(network.context), network.parameters(), config_, model_folder, options);
      };
    }
    start_weights(network, read);
    const Index side = config_.preprocessing.size;
    log(message(name_, ": ", config_.architecture(), ", ", describe_size(network.parameters()), ", ", describe_head(),
                ", images of ", side, " x ", side));
    keep_digits(network, [&] { return read_output_layer(StoredWeights(model_folder, {}), last_layer()); });
  }

  void save(Network& network, const std::filesystem::path& folder) override {
    in_own_units(network, [&] {
      network.context.replicas().on_first(
          [&] { save_conv_net(network.parameters(), config_, config_.labels, folder); });
    });
  }

  /// The block that holds a layer.
  std::optional<Index> layer_number(const std::string& path) const override {
    const ConvNetPlan& plan = plan_of(config_);
    const auto is_path = [&](const std::string& name) { return path == join_path(plan.prefix, name); };
    const auto has_path = [&](const UnitPlan& unit) { return is_path(unit.conv) || is_path(unit.norm); };
    for (Index i = 0; i < std::ssize(plan.blocks); ++i) {
      const auto& block = plan.blocks[i];
      if (is_path(block.reduce) || is_path(block.expand) || (block.shortcut && has_path(*block.shortcut)) ||
          std::any_of(block.units.begin(), block.units.end(), has_path))
        return i;
    }
    return std::nullopt;
  }

 private:
  std::string last_layer() const override { return plan_of(config_).classifier; }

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

  /// With Keras's momentum, a few hundred steps leave BatchNorm's statistics those of the pretraining data.
  void quicken_statistics(Index steps) {
    const double needed = std::min(0.1, 10 / static_cast<double>(steps));
    ImageSource source = *Access::state(config_);
    if (source.plan.norm.momentum >= needed) return;
    log(message("BatchNorm's momentum is ", needed, ", not the model's ", source.plan.norm.momentum,
                ", so that its statistics settle within ", steps, " steps."));
    source.plan.norm.momentum = needed;
    Access::state(config_) = std::make_shared<const ImageSource>(std::move(source));
  }

  std::string name_;
  ImageConfig config_;
  ImageClassificationOptions options_;
  std::shared_ptr<const ExampleSource> trained_on_;
};

}  // namespace halfstep::detail::tasks::image_task
