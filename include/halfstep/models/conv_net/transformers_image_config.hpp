#pragma once

#include <halfstep/models/conv_net/timm_config.hpp>

#include <numeric>

// ImageConfig to and from the config.json and preprocessor_config.json of `transformers`.
namespace halfstep::detail {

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

inline ConvNetPlan transformers_plan(const JsonView& file) {
  const std::string type = file["model_type"].string();
  require(type != "vit" && type != "dinov2", file.place(), ": '", type,
          "' is a vision transformer; use read_vit_config and VitClassifier");
  require(type == "efficientnet" || type == "resnet", file.place(), ": the architecture '", type,
          "' is not supported for images; 'efficientnet', 'resnet', 'vit' and 'dinov2' are");
  require_rgb(file);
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

inline std::string preprocessor_text(const ImageConfig& config) {
  const ImagePreprocessing& input = config.preprocessing;
  if (input == Access::state(config)->preprocessing) return Access::state(config)->preprocessor;
  return json_text(general_processor_json(input));
}

}  // namespace halfstep::detail
