#pragma once

#include <halfstep/io/model_files.hpp>
#include <halfstep/models/vit/config_json.hpp>
#include <halfstep/tasks/adapter_card.hpp>
#include <halfstep/tasks/images/backbone.hpp>

namespace halfstep::detail::tasks::image_task {

class VitBackbone final : public BackboneWith<VitConfig> {
 public:
  /// `name` and `revision` are those by which an adapter finds this model.
  VitBackbone(VitConfig config, std::string name, std::string revision)
      : BackboneWith(std::move(config)), name_(std::move(name)), revision_(std::move(revision)) {}

  std::string architecture() const override { return names_of(config_).model_type; }
  std::string last_layer() const override { return vit_classifier; }
  Index features() const override { return 2 * config_.width; }

  std::optional<Index> layer_number(const std::string& path) const override {
    const std::string start = message(architecture(), ".", names_of(config_).layers, ".");
    return path.starts_with(start) ? std::optional<Index>(std::stoll(path.substr(start.size()))) : std::nullopt;
  }

  Recipe prepare_training(const FineTuneOptions& options, Index /*examples*/, bool is_new,
                          const Log& /*log*/) override {
    require(options.lora == 0 || !is_new, "--lora freezes the encoder, so it excludes --from-scratch");
    lora = options.lora;
    // DINOv2's features need little change, and higher rates destroy them.
    const double rate = (lora > 0 ? 5 : 1) * (is_dinov2(config_) ? 2e-5 : 1e-4);
    return {.adam_rate = is_new ? 5e-4 : rate,
            .epochs = is_new ? 5 : 3,
            .undecayed = {"*.cls_token", "*.position_embeddings"}};
  }

  LoadReport load(Network& network, const std::filesystem::path& folder, const LoadOptions& options) const override {
    return load_vit(runtime_of(network.context), network.parameters(), config_, folder, options);
  }

  OutputLayer read_last_layer(const std::filesystem::path& folder) const override {
    return read_vit_classifier(folder);
  }

  /// Adapters are saved by themselves, and then merged.
  void save(Network& network, const std::filesystem::path& folder) override {
    if (lora > 0) save_and_merge_adapters(network, folder / adapter_subfolder);
    lora = 0;
    // Unless it is asked to interpolate, ViT in `transformers` takes only the size that its positions are for.
    const Index image_size = is_dinov2(config_) ? config_.image_size : config_.preprocessing.size;
    network.context.replicas().on_first(
        [&] { save_vit(network.parameters(), config_, config_.labels, image_size, folder); });
  }

 private:
  void save_and_merge_adapters(Network& network, const std::filesystem::path& folder) const {
    AdapterCard card = card_for_base(name_, revision_);
    card.config = json_text(vit_json(config_, config_.labels));
    network.save_and_merge_adapters({.path = folder, .card = card});
    network.context.replicas().on_first(
        [&] { write_file(folder / preprocessor_file_name, json_text(vit_processor_json(config_.preprocessing))); });
  }

  std::string name_;
  std::string revision_;
};

}  // namespace halfstep::detail::tasks::image_task
