#pragma once

#include <halfstep/models/conv_net/timm_config.hpp>

#include <numeric>

// ImageConfig to and from the config.json and preprocessor_config.json of `transformers`.
namespace halfstep::detail {

/// Pillow's number for each Interpolation.
inline constexpr Index pillow_filters[] = {0, 2, 3, 1};

inline ConvNetPlan transformers_efficientnet(const JsonView& file) {
  EfficientNetShape shape{setting(file["width_coefficient"], 2.0), setting(file["depth_coefficient"], 3.1),
                          setting(file["squeeze_expansion_ratio"], 0.25), setting(file["depth_divisor"], Index{8})};
  require(shape.width > 0 && shape.width <= 16 && shape.depth > 0 && shape.depth <= 16 && shape.squeeze > 0 &&
              shape.squeeze <= 16,
          file.place(), ": the coefficients and the squeeze ratio must be above 0, and at most 16");
  shape.repeats = sizes(file["num_block_repeats"], shape.repeats, 0, 200);
  Index blocks = 0;
  for (const Index repeats : shape.repeats)
    blocks += std::lround(std::ceil(shape.depth * static_cast<double>(repeats)));
  check_layer_count(file["num_block_repeats"], blocks);
  const std::size_t stages = shape.repeats.size();
  shape.sizes = sizes(file["kernel_sizes"], shape.sizes, stages),
  shape.strides = sizes(file["strides"], shape.strides, stages, 2);
  shape.expansions = sizes(file["expand_ratios"], shape.expansions, stages),
  shape.outputs = sizes(file["out_channels"], shape.outputs, stages);
  shape.activation = setting(file["hidden_act"], Nonlinearity::silu);
  const Json& symmetric = file["depthwise_padding"].json();
  // Its padding is fixed: what "same" comes to at the size that the model was trained on.
  ConvNetPlan plan = efficientnet_plan("efficientnet", false, shape, [&](Index block, Index size, Index stride) {
    if (stride == 1) return Padding::same();
    const Index before = size / 2 - (std::count(symmetric.begin(), symmetric.end(), block) > 0 ? 0 : 1);
    return Padding{before, before, size / 2, size / 2};
  });
  // Keras's momentum weighs the old value.
  plan.norm = {setting(file["batch_norm_eps"], 1e-3), 1 - setting(file["batch_norm_momentum"], 0.99)};
  plan.pools_by_max = choice(file["pooling_type"], {"mean", "max"}) == 1;
  return plan;
}

inline ConvNetPlan transformers_resnet(const JsonView& file) {
  ResNetShape shape{choice(file["layer_type"], {"bottleneck", "basic"}) == 0};
  shape.repeats = sizes(file["depths"], shape.repeats, 0, 200);
  check_layer_count(file["depths"], std::accumulate(shape.repeats.begin(), shape.repeats.end(), Index{0}));
  shape.outputs = sizes(file["hidden_sizes"], shape.outputs, shape.repeats.size());
  shape.stem = setting(file["embedding_size"], shape.stem);
  shape.strides_first_stage = file["downsample_in_first_stage"].boolean_or(false);
  shape.strides_first_unit = file["downsample_in_bottleneck"].boolean_or(false);
  choice(file["hidden_act"], {"relu"});
  return resnet_plan("resnet", false, shape);
}

/// A square's side, and whether it is given as the shorter side of any image.
inline std::pair<Index, bool> read_side(const JsonView& size, Index usual, bool shorter_by_default) {
  if (!size.json().is_object()) return {setting(size, usual), shorter_by_default};
  if (size["shortest_edge"] && !size["longest_edge"]) return {setting(size["shortest_edge"], usual), true};
  require(size["height"] && size["height"].json() == size["width"].json(), size.place(),
          ": only squares are supported");
  return {setting(size["height"], usual), false};
}

inline ImagePreprocessing transformers_preprocessing(const JsonView& file) {
  const JsonView type = file["image_processor_type"] ? file["image_processor_type"] : file["feature_extractor_type"];
  const auto is = [&](const char* family) { return type.string().starts_with(family); };
  const bool convnext = is("ConvNext"), efficientnet = is("EfficientNet"), general = is("Bit");
  require(convnext || efficientnet || general, type.place(), ": '", type.string(), "' is not supported");
  require(file["do_resize"].boolean_or(true), file["do_resize"].place(), ": must be true, since a batch has one size");
  ImagePreprocessing result{.mean{0.5, 0.5, 0.5}, .deviation{0.5, 0.5, 0.5}, .crop_at_even = false};
  require(!general || (file["image_mean"] && file["image_std"]), file.place(),
          ": image_mean and image_std are missing");

  std::tie(result.size, result.keep_aspect) = read_side(file["size"],
                                                        convnext       ? 384
                                                        : efficientnet ? 346
                                                                       : 224,
                                                        !efficientnet);
  result.crop_share = 1;
  if (convnext) {
    result.keep_aspect = result.size < 384;
    if (result.keep_aspect) result.crop_share = setting(file["crop_pct"], 0.875);
  } else if (file["do_center_crop"].boolean_or(general)) {
    const Index whole = std::exchange(result.size, read_side(file["crop_size"], general ? 224 : 289, false).first);
    require(result.size <= whole, file["crop_size"].place(), ": is larger than the size");
    if (result.size < whole) result.crop_share = static_cast<double>(result.size) / (static_cast<double>(whole) + 0.01);
  } else {
    require(!result.keep_aspect, file.place(), ": without a crop, images would differ in size");
  }
  const auto* filter = std::find(std::begin(pillow_filters), std::end(pillow_filters),
                                 file["resample"] ? file["resample"].natural() : 3);
  require(filter != std::end(pillow_filters), file["resample"].place(), ": is not supported");
  result.interpolation = static_cast<Interpolation>(filter - pillow_filters);

  read_triple(file["image_mean"], result.mean);
  read_triple(file["image_std"], result.deviation, true);
  const bool rescales = file["do_rescale"].boolean_or(true), normalizes = file["do_normalize"].boolean_or(true);
  const double range = 255 * (rescales ? setting(file["rescale_factor"], 1.0 / 255) : 1);
  require(range > 0, file["rescale_factor"].place(), ": must be positive");
  const double offset = efficientnet && rescales && file["rescale_offset"].boolean_or(false) ? 1 : 0;
  for (int c = 0; c < 3; ++c) {
    const double again = efficientnet && file["include_top"].boolean_or(true) ? result.deviation[c] : 1;
    result.mean[c] = (offset + (normalizes ? result.mean[c] : 0)) / range;
    result.deviation[c] = (normalizes ? result.deviation[c] : 1) * again / range;
  }
  return checked(file, result);
}

inline ConvNetPlan transformers_plan(const JsonView& file) {
  const std::string type = file["model_type"].string();
  require(type == "efficientnet" || type == "resnet", file.place(), ": the architecture '", type,
          "' is not supported for images; 'efficientnet' and 'resnet' are");
  require(setting(file["num_channels"], Index{3}) == 3, file["num_channels"].place(),
          ": only RGB images are supported");
  return type == "efficientnet" ? transformers_efficientnet(file) : transformers_resnet(file);
}

inline ImageConfig read_transformers_config(const JsonView& file, const JsonView& preprocessor) {
  const bool efficientnet = file["model_type"].string() == "efficientnet";
  auto config = Access::make<ImageConfig>(ImageSource{transformers_plan(file), file.json().dump(),
                                                      preprocessor.json().dump(2) + "\n",
                                                      transformers_preprocessing(preprocessor)});
  if (efficientnet)
    config.dropout = setting(file["dropout_rate"], 0.5), config.drop_connect = setting(file["drop_connect_rate"], 0.2);
  if (names_class(file, message(efficientnet ? "EfficientNet" : "ResNet", "ForImageClassification")) ||
      (!file["architectures"] && file["id2label"])) {
    config.labels = read_labels(file);
  }
  return config;
}

inline Json transformers_json(const ImageConfig& config, const std::vector<std::string>& labels) {
  Json json = Json::parse(Access::state(config)->config);
  const bool efficientnet = config.architecture() == "efficientnet";
  require(efficientnet || (config.dropout == 0 && config.drop_connect == 0),
          "ResNet's config.json cannot hold a dropout or a drop_connect");
  for (const char* key : {"id2label", "label2id", "num_labels", "problem_type", "dtype", "torch_dtype", own_key})
    json.erase(key);
  json["architectures"] = Json::array(
      {message(efficientnet ? "EfficientNet" : "ResNet", labels.empty() ? "Model" : "ForImageClassification")});
  if (efficientnet) json["dropout_rate"] = config.dropout, json["drop_connect_rate"] = config.drop_connect;
  write_labels(json, labels);
  return json;
}

/// Changed settings go to BiT's processor, which can express them all.
inline std::string preprocessor_text(const ImageConfig& config) {
  const ImagePreprocessing& input = config.preprocessing;
  if (input == Access::state(config)->preprocessing) return Access::state(config)->preprocessor;
  const auto square = [](Index side) { return Json{{"height", side}, {"width", side}}; };
  return json_text({{"image_processor_type", "BitImageProcessor"},
                    {"size", input.keep_aspect ? Json{{"shortest_edge", input.resized()}} : square(input.resized())},
                    {"crop_size", square(input.size)},
                    {"resample", pillow_filters[static_cast<int>(input.interpolation)]},
                    {"image_mean", input.mean},
                    {"image_std", input.deviation}});
}

}  // namespace halfstep::detail
