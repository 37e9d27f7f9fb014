#pragma once

#include <halfstep/models/conv_net/image_config.hpp>
#include <halfstep/models/image_processor.hpp>

#include <set>
#include <utility>

// ImageConfig to and from the config.json of timm.
namespace halfstep::detail {

inline constexpr const char* interpolation_names[] = {"nearest", "bilinear", "bicubic", "lanczos"};

inline ConvNetPlan timm_efficientnet(const std::string& name, const EfficientNetShape& shape, bool same) {
  return efficientnet_plan(name, true, shape, [&](Index /*block*/, Index size, Index /*stride*/) {
    return same ? Padding::same() : Padding::all(size / 2);
  });
}

/// What timm's name for an architecture stands for, changed by the `model_args` that it understands.
struct TimmModel {
  std::optional<ConvNetPlan> plan{};
  Index size = 224;
  std::set<std::string> arguments{"drop_rate", "drop_path_rate", "num_classes"};
};

inline TimmModel timm_model(const std::string& name, const JsonView& arguments) {
  struct Scale {
    double width, depth;
    Index size;
  };
  constexpr Scale scales[] = {{1, 1, 224},     {1, 1.1, 240},   {1.1, 1.2, 260}, {1.2, 1.4, 300},
                              {1.4, 1.8, 380}, {1.6, 2.2, 456}, {1.8, 2.6, 528}, {2, 3.1, 600}};
  TimmModel model;
  for (const Scale& scale : scales) {
    const std::string plain = message("efficientnet_b", &scale - scales);
    if (name != plain && name != "tf_" + plain) continue;
    model.plan = timm_efficientnet(name, {scale.width, scale.depth}, name != plain);
    model.plan->norm.epsilon = setting(arguments["bn_eps"], name != plain ? 1e-3 : 1e-5);
    model.plan->norm.momentum = setting(arguments["bn_momentum"], 0.1);
    model.size = scale.size;
    model.arguments.insert({"bn_eps", "bn_momentum"});
  }
  const std::pair<int, std::vector<Index>> resnets[] = {
      {18, {2, 2, 2, 2}}, {34, {3, 4, 6, 3}}, {50, {3, 4, 6, 3}}, {101, {3, 4, 23, 3}}, {152, {3, 8, 36, 3}}};
  for (const auto& [depth, repeats] : resnets) {
    if (name != message("resnet", depth)) continue;
    ResNetShape shape{depth >= 50, sizes(arguments["layers"], repeats, 4, 200),
                      sizes(arguments["channels"], {64, 128, 256, 512}, 4)};
    for (Index& channels : shape.outputs) channels *= shape.bottleneck ? 4 : 1;
    model.plan = resnet_plan(name, true, shape);
    model.arguments.insert({"layers", "channels"});
  }
  return model;
}

inline ImagePreprocessing timm_preprocessing(const JsonView& settings, Index usual_size) {
  const std::vector<Index> input = sizes(settings["input_size"], {3, usual_size, usual_size}, 3);
  require(input[0] == 3 && input[1] == input[2], settings["input_size"].place(),
          ": only square RGB images are supported");
  ImagePreprocessing result{input[1], setting(settings["crop_pct"], 0.875),
                            choice(settings["crop_mode"], {"center", "squash"}) == 0};
  if (settings["interpolation"])
    result.interpolation = static_cast<Interpolation>(
        choice(settings["interpolation"], {std::begin(interpolation_names), std::end(interpolation_names)}));
  read_triple(settings["mean"], result.mean);
  read_triple(settings["std"], result.deviation, true);
  return checked(settings, result);
}

inline ImageConfig read_timm_config(const JsonView& file) {
  const std::string name = file["architecture"].string();
  // Older files have all settings side by side.
  const JsonView arguments = file["model_args"], settings = file["pretrained_cfg"] ? file["pretrained_cfg"] : file;
  const TimmModel model = timm_model(name, arguments);
  require(model.plan.has_value(), file.place(), ": the architecture '", name,
          "' is not supported; efficientnet_b0 to b7, also with tf_ ahead, and resnet18, 34, 50, 101 and 152 are");
  for (const auto& argument : arguments ? arguments.object() : Json::object_t{})
    require(model.arguments.contains(argument.first), arguments[argument.first].place(), ": is not supported");
  choice(file["global_pool"], {"avg"});
  auto config = Access::make<ImageConfig>(
      ImageSource{*model.plan, file.json().dump(), "", timm_preprocessing(settings, model.size)});
  config.dropout = setting(arguments["drop_rate"], 0.0);
  config.drop_connect = setting(arguments["drop_path_rate"], 0.0);
  const JsonView count = file["num_classes"] ? file["num_classes"] : settings["num_classes"];
  const JsonView names = file["label_names"] ? file["label_names"] : settings["labels"];
  const std::vector<JsonView> listed = names.json().is_array() ? names.elements() : std::vector<JsonView>{};
  const Index classes = count ? count.natural(Index{1} << 24) : 1000;
  require(!names.json().is_array() || std::ssize(listed) == classes, names.place(), ": has ", listed.size(),
          " names for ", classes, " classes");
  if (std::cmp_less(names.json().size(), classes)) check_unnamed_labels(count, classes);
  for (Index id = 0; id < classes; ++id) {
    const JsonView label = listed.empty() ? names[std::to_string(id)] : listed[id];
    config.labels.push_back(label ? label.string() : message("LABEL_", id));
  }
  return config;
}

/// With a classifier for `labels`, if there are any.
inline Json timm_json(const ImageConfig& config, const std::vector<std::string>& labels) {
  const Json source = Json::parse(Access::state(config)->config);
  const ImagePreprocessing& input = config.preprocessing;
  Json json{
      {"architecture", config.architecture()}, {"num_classes", labels.size()}, {"num_features", config.features()}};
  if (!labels.empty()) json["label_names"] = labels;
  json["model_args"] = source.value("model_args", Json::object());
  json["model_args"]["drop_rate"] = config.dropout, json["model_args"]["drop_path_rate"] = config.drop_connect;
  json["model_args"].erase("num_classes");
  json["pretrained_cfg"] = {{"input_size", {3, input.size, input.size}},
                            {"interpolation", interpolation_names[static_cast<int>(input.interpolation)]},
                            {"crop_pct", input.crop_share},
                            {"crop_mode", input.keep_aspect ? "center" : "squash"},
                            {"mean", input.mean},
                            {"std", input.deviation},
                            {"num_classes", labels.size()},
                            {"first_conv", plan_of(config).stem.conv},
                            {"classifier", plan_of(config).classifier}};
  if (const JsonView licence = JsonView(source, "config.json")["pretrained_cfg"]["license"])
    json["pretrained_cfg"]["license"] = licence.json();
  return json;
}

}  // namespace halfstep::detail
