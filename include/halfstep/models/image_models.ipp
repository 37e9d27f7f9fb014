#pragma once

#include <halfstep/models/conv_net/transformers_image_config.hpp>
#include <halfstep/models/image_models.hpp>
#include <halfstep/models/vit/config_json.hpp>

namespace halfstep {
namespace detail {

inline void check_image_config(const std::filesystem::path& path) {
  const Json json = read_json(path);
  const JsonView file(json, path.string());
  if (vit_architecture(file)) {
    read_vit_settings(file);
  } else if (file["architecture"]) {
    read_timm_config(file);
  } else {
    transformers_plan(file);
  }
}

HALFSTEP_VISION_INLINE AnyImageConfig read_any_image_config(const std::filesystem::path& folder) {
  const std::filesystem::path path = locate_model(folder).config;
  const Json json = read_json(path);
  if (vit_architecture({json, path.string()})) return read_vit_config(folder);
  return read_image_config(folder);
}

}  // namespace detail

HALFSTEP_VISION_INLINE std::filesystem::path fetch_image_model(const std::string& name_or_folder,
                                                               const HubOptions& options) {
  return detail::fetch_with({.check_config = detail::check_image_config, .check_inputs = detail::read_any_image_config},
                            name_or_folder, options);
}

}  // namespace halfstep
