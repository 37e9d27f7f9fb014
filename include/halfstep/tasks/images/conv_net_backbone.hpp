#pragma once

#include <halfstep/models/stored_head.hpp>
#include <halfstep/tasks/images/backbone.hpp>
#include <halfstep/tasks/recipe.hpp>

namespace halfstep::detail::tasks::image_task {

class ConvNetBackbone final : public BackboneWith<ImageConfig> {
 public:
  using BackboneWith::BackboneWith;

  std::string architecture() const override { return config_.architecture(); }
  std::string last_layer() const override { return plan_of(config_).classifier; }
  Index features() const override { return config_.features(); }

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

  Recipe prepare_training(const FineTuneOptions& options, Index examples, bool is_new, const Log& log) override {
    require(options.lora == 0, "--lora adapts a transformer's linear layers, and ", architecture(), " has none");
    Recipe recipe{.adam_rate = is_new ? 2e-3 : 5e-4, .epochs = 5};
    quicken_statistics(total_steps(trainer_options(options, recipe), examples), log);
    // One image would set BatchNorm's statistics by itself.
    recipe.drop_last = examples > options.batch && options.batch > 1 && examples % options.batch == 1;
    return recipe;
  }

  LoadReport load(Network& network, const std::filesystem::path& folder, const LoadOptions& options) const override {
    return load_conv_net(runtime_of(network.context), network.parameters(), config_, folder, options);
  }

  OutputLayer read_last_layer(const std::filesystem::path& folder) const override {
    const ModelPlaces places = locate_model(folder);
    return read_output_layer(StoredWeights(places.weights, places.adapter), last_layer());
  }

  void save(Network& network, const std::filesystem::path& folder) override {
    network.context.replicas().on_first([&] { save_conv_net(network.parameters(), config_, config_.labels, folder); });
  }

 private:
  /// With Keras's momentum, a few hundred steps leave BatchNorm's statistics those of the pretraining data.
  void quicken_statistics(Index steps, const Log& log) {
    const double needed = std::min(0.1, 10 / static_cast<double>(steps));
    ImageSource source = *Access::state(config_);
    if (source.plan.norm.momentum >= needed) return;
    log(message("BatchNorm's momentum is ", needed, ", not the model's ", source.plan.norm.momentum,
                ", so that its statistics settle within ", steps, " steps."));
    source.plan.norm.momentum = needed;
    Access::state(config_) = std::make_shared<const ImageSource>(std::move(source));
  }
};

}  // namespace halfstep::detail::tasks::image_task
