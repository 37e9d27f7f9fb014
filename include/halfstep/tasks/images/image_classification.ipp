#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/models/conv_net/transformers_image_config.hpp>
#include <halfstep/tasks/images/conv_net_backbone.hpp>
#include <halfstep/tasks/images/image_classification.hpp>
#include <halfstep/tasks/images/image_job.hpp>
#include <halfstep/tasks/images/vit_backbone.hpp>

namespace halfstep {
namespace detail::tasks::image_task {

/// So that what cannot be built or saved shows before the data are read.
inline void check_config(const ImageConfig& config, const std::string& /*model*/) {
  if (!plan_of(config).from_timm) transformers_json(config, {});
}

inline void check_config(const VitConfig& config, const std::string& model) {
  require_a_patch(checked(config, model), model);
}

inline Setup open_setup(const std::string& model, ImageClassificationOptions options) {
  const bool by_name = options.from_scratch && model.find('/') == std::string::npos && !is_folder(model);
  const std::filesystem::path folder =
      by_name ? "" : fetch_image_model(model, {.revision = options.revision, .log = options.log});
  AnyImageConfig any_config = by_name ? image_config(model) : read_any_image_config(folder);
  const auto apply_options = [&](auto& config) {
    config.preprocessing.size = options.image_size.value_or(config.preprocessing.size);
    config.wide_layers = options.fp32_layers;
    config.dropout = options.dropout.value_or(config.dropout);
    config.drop_connect = options.drop_connect.value_or(config.drop_connect);
    check_config(config, model);
    if (options.from_scratch) {
      config.labels.clear();
      config.problem = Problem::single_label;
      config.task_settings.clear();
    }
    settle_separator(options.labels, config.task_settings);
  };
  std::visit(apply_options, any_config);
  if (options.from_scratch) return {.name = "A new model", .folder = {}, .config = any_config, .options = options};
  return {.name = model, .folder = folder, .config = any_config, .options = options};
}

inline std::unique_ptr<Backbone> make_backbone(const Setup& setup) {
  if (const auto* config = std::get_if<VitConfig>(&setup.config))
    return std::make_unique<VitBackbone>(*config, setup.name, setup.options.revision);
  return std::make_unique<ConvNetBackbone>(std::get<ImageConfig>(setup.config));
}

HALFSTEP_TASKS_INLINE OpenJob job_opener(const Setup& setup) {
  return [setup](const std::filesystem::path& saved) {
    ImageClassificationOptions options = setup.options;
    options.from_scratch = false;
    const Setup own = saved.empty() ? setup : open_setup(saved.string(), options);
    return std::make_shared<ImageJob>(own.name, own.folder, make_backbone(own), own.options);
  };
}

inline Examples<ImageClassification> read_images(const std::vector<std::string>& paths, const Setup& setup,
                                                 bool labelled) {
  if (paths.empty()) return {};
  const std::string remembered = recorded(settings_of(setup.config).task_settings, "label_column");
  return Access::make<Examples<ImageClassification>>(
      Selection{.source = std::make_shared<ImageSet>(paths, setup.options, labelled, remembered)});
}

}  // namespace detail::tasks::image_task

HALFSTEP_TASKS_INLINE ImageClassification ImageClassification::open(const std::string& model,
                                                                    const ImageClassificationOptions& options) {
  detail::require(!options.balance_classes || !options.labels.class_weights,
                  "--balance-classes excludes --class-weights");
  detail::require(options.mixup >= 0 && options.mixup <= 4, "--mixup must be from 0 to 4, but is ", options.mixup);
  detail::require(options.mixup == 0 || !options.labels.class_weights, "--mixup excludes --class-weights");
  detail::require(options.jitter >= 0 && options.jitter <= 1, "--jitter must be from 0 to 1, but is ", options.jitter);
  detail::require(options.test_views >= 1 && options.test_views <= 64, "--test-views must be from 1 to 64, but is ",
                  options.test_views);
  ImageClassificationOptions own = options;
  if (!own.log) own.log = print_line;
  return ImageClassification(detail::tasks::image_task::open_setup(model, std::move(own)));
}

HALFSTEP_TASKS_INLINE Examples<ImageClassification> ImageClassification::read(
    const std::vector<std::string>& paths) const {
  return read_images(paths, setup_, true);
}

HALFSTEP_TASKS_INLINE Examples<ImageClassification> ImageClassification::read_unlabelled(
    const std::vector<std::string>& paths) const {
  return read_images(paths, setup_, false);
}

}  // namespace halfstep
