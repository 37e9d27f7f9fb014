#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/models/settings.hpp>
#include <halfstep/vision/preprocessing.hpp>

#include <tuple>
#include <utility>

// ImagePreprocessing to and from the preprocessor_config.json of `transformers`.
namespace halfstep::detail {

/// Pillow's number for each Interpolation.
inline constexpr Index pillow_filters[] = {0, 2, 3, 1};

/// BiT's processor can express all our settings.
inline constexpr const char* general_processor = "BitImageProcessor";
inline constexpr const char* vit_processor = "ViTImageProcessor";

/// An adapter's folder may leave it to its base model's.
inline std::filesystem::path find_preprocessor(const std::filesystem::path& folder, const ModelPlaces& places) {
  return (is_file(folder / preprocessor_file_name) ? folder : places.weights) / preprocessor_file_name;
}

inline void require_rgb(const JsonView& config) {
  require(setting(config["num_channels"], Index{3}) == 3, config["num_channels"].place(),
          ": only RGB images are supported");
}

inline void read_triple(const JsonView& value, std::array<double, 3>& triple, bool divisor = false) {
  if (!value) return;
  const std::vector<JsonView> all = value.json().is_number() ? std::vector(3, value) : value.elements();
  require(all.size() == 3, value.place(), ": must have a number for each of red, green and blue");
  for (int c = 0; c < 3; ++c) {
    read_setting(all[c], triple[c]);
    require(!divisor || triple[c] > 0, value.place(), ": must be positive");
  }
}

/// So that the error names the file, and comes before room is made for a batch.
inline ImagePreprocessing checked(const JsonView& file, const ImagePreprocessing& input) {
  try {
    input.resized();
  } catch (const Error& error) {
    fail(file.place(), ": ", error.what());
  }
  return input;
}

/// A square's side, and whether it is given as the shorter side of any image.
inline std::pair<Index, bool> read_side(const JsonView& size, Index usual, bool shorter_by_default) {
  if (!size.json().is_object()) return {setting(size, usual), shorter_by_default};
  if (size["shortest_edge"] && !size["longest_edge"]) return {setting(size["shortest_edge"], usual), true};
  require(size["height"] && size["height"].json() == size["width"].json(), size.place(),
          ": only squares are supported");
  return {setting(size["height"], usual), false};
}

/// Older files do not name their processor. It is then `usual_type`, if the architecture has one.
inline ImagePreprocessing transformers_preprocessing(const JsonView& file, const char* usual_type = nullptr) {
  const JsonView type = file["image_processor_type"] ? file["image_processor_type"] : file["feature_extractor_type"];
  const std::string name = type || usual_type == nullptr ? type.string() : usual_type;
  const bool convnext = name.starts_with("ConvNext");
  const bool efficientnet = name.starts_with("EfficientNet");
  const bool general = name.starts_with("Bit");
  const bool vit = name.starts_with(vit_processor) || name == "ViTFeatureExtractor";
  require(convnext || efficientnet || general || vit, type.place(), ": '", name, "' is not supported");
  require(file["do_resize"].boolean_or(true), file["do_resize"].place(), ": must be true, since a batch has one size");
  ImagePreprocessing result{.mean{0.5, 0.5, 0.5}, .deviation{0.5, 0.5, 0.5}, .crop_at_even = false};
  require(!general || (file["image_mean"] && file["image_std"]), file.place(),
          ": image_mean and image_std are missing");

  const Index usual_size = convnext ? 384 : efficientnet ? 346 : 224;
  std::tie(result.size, result.keep_aspect) = read_side(file["size"], usual_size, convnext || general);
  result.crop_share = 1;
  if (convnext) {
    result.keep_aspect = result.size < 384;
    if (result.keep_aspect) result.crop_share = setting(file["crop_pct"], 0.875);
  } else if (file["do_center_crop"].boolean_or(general)) {
    require(!vit || file["crop_size"], file.place(), ": crop_size is missing");
    const Index whole = std::exchange(result.size, read_side(file["crop_size"], general ? 224 : 289, false).first);
    require(result.size <= whole, file["crop_size"].place(), ": is larger than the size");
    if (result.size < whole) result.crop_share = static_cast<double>(result.size) / (static_cast<double>(whole) + 0.01);
  } else {
    require(!result.keep_aspect, file.place(), ": without a crop, images would differ in size");
  }
  const Interpolation usual_filter = vit ? Interpolation::bilinear : Interpolation::bicubic;
  const Index number = file["resample"] ? file["resample"].natural() : pillow_filters[static_cast<int>(usual_filter)];
  const auto* filter = std::find(std::begin(pillow_filters), std::end(pillow_filters), number);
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

inline Json general_processor_json(const ImagePreprocessing& input) {
  const auto square = [](Index side) { return Json{{"height", side}, {"width", side}}; };
  return {{"image_processor_type", general_processor},
          {"size", input.keep_aspect ? Json{{"shortest_edge", input.resized()}} : square(input.resized())},
          {"crop_size", square(input.size)},
          {"resample", pillow_filters[static_cast<int>(input.interpolation)]},
          {"image_mean", input.mean},
          {"image_std", input.deviation}};
}

}  // namespace halfstep::detail
