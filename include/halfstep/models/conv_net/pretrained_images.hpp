#pragma once

#include <halfstep/io/weights.hpp>
#include <halfstep/models/conv_net/conv_net.hpp>
#include <halfstep/models/conv_net/transformers_image_config.hpp>

namespace halfstep {

/// Reads a folder of timm or of `transformers`, with its preprocessing. `labels` is empty unless it has a classifier.
inline ImageConfig read_image_config(const std::filesystem::path& folder) {
  const detail::Json json = detail::read_json(folder / "config.json");
  const detail::JsonView file(json, (folder / "config.json").string());
  if (file["architecture"]) return detail::read_timm_config(file);
  const std::string type = file["model_type"].string();
  detail::require(type == "efficientnet" || type == "resnet", file.place(), ": the architecture '", type,
                  "' is not supported for images; 'efficientnet' and 'resnet' are");
  const std::filesystem::path path = folder / detail::preprocessor_file_name;
  const detail::Json preprocessor = detail::read_json(path);
  return detail::read_transformers_config(file, {preprocessor, path.string()});
}

/// A model to train from scratch, by timm's name for it, such as "efficientnet_b3", "tf_efficientnet_b0" or "resnet18".
inline ImageConfig image_config(const std::string& architecture) {
  const detail::Json json{{"architecture", architecture}, {"num_classes", 0U}};
  return detail::read_timm_config({json, "image_config"});
}

namespace detail {

inline constexpr std::string_view batch_counter = ".num_batches_tracked";

template <class D, class Model>
LoadReport load_image_model(const Context<D>& context, Model& model, const std::filesystem::path& folder) {
  const ImageConfig stored = read_image_config(folder);
  const ConvNetPlan& plan = plan_of(stored);
  // Padding has no shape, so the tensors of a tf_ model would fit a plain one and compute something else.
  require(stored.architecture() == model.config().architecture(), folder.string(), " holds a '", stored.architecture(),
          "' model, not a '", model.config().architecture(), "'");
  const bool same_head = stored.labels == model.config().labels;
  const auto outdated = [&](const std::string& path) { return !same_head && path.starts_with(plan.classifier + "."); };
  const auto names = [&](const std::string& path) {
    return outdated(path) ? std::vector<std::string>{} : with_and_without(plan.prefix + ".", path);
  };
  LoadReport report = load_archive(context, model, TensorArchive(folder), {names, outdated});
  std::erase_if(report.unused, [](const std::string& name) { return name.ends_with(batch_counter); });
  log_report(context, report);
  return report;
}

template <class Model>
void save_image_model(Model& model, const std::vector<std::string>& labels, const std::filesystem::path& folder) {
  const ImageConfig& config = model.config();
  const bool timm = plan_of(config).from_timm;
  const std::string text = json_text(timm ? timm_json(config, labels) : transformers_json(config, labels));
  std::vector<TensorToWrite> tensors = tensors_of(model);
  // PyTorch keeps this count beside each BatchNorm, and with a fixed momentum never uses it.
  for (std::size_t i = tensors.size(); i-- > 0;) {
    if (!tensors[i].name.ends_with(".running_var")) continue;
    tensors.push_back({tensors[i].name.substr(0, tensors[i].name.rfind('.')).append(batch_counter),
                       {},
                       "I64",
                       [](const WriteBytes& write) { write(std::array<std::byte, 8>{}); }});
  }
  create_folders(folder);
  write_safetensors(folder / "model.safetensors", tensors);
  if (!timm) write_file(folder / preprocessor_file_name, preprocessor_text(config));
  write_file(folder / "config.json", text);
}

}  // namespace detail

/// A missing tensor is an error, but a classifier that the folder has for other labels gets new values. The report and
/// the context's log say so.
template <class P, class D, class Wide>
LoadReport load_pretrained(const Context<D>& context, ImageClassifier<P, D, Wide>& model,
                           const std::filesystem::path& folder) {
  return detail::load_image_model(context, model, folder);
}
template <class P, class D, class Wide>
LoadReport load_pretrained(const Context<D>& context, ImageEncoder<P, D, Wide>& model,
                           const std::filesystem::path& folder) {
  return detail::load_image_model(context, model, folder);
}

/// Writes a folder, with the preprocessing, that load_pretrained and the library that the model came from open.
template <class P, class D, class Wide>
void save_pretrained(ImageClassifier<P, D, Wide>& model, const std::filesystem::path& folder) {
  detail::save_image_model(model, model.config().labels, folder);
}
template <class P, class D, class Wide>
void save_pretrained(ImageEncoder<P, D, Wide>& model, const std::filesystem::path& folder) {
  detail::save_image_model(model, {}, folder);
}

}  // namespace halfstep
