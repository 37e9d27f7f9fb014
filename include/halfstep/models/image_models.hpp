#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/models/conv_net/pretrained_images.hpp>
#include <halfstep/models/vit/pretrained_vit.hpp>

#include <filesystem>
#include <string>
#include <variant>

namespace halfstep {

/// `fetch_model` for any of our image models. What cannot be loaded is refused before its weights are downloaded.
std::filesystem::path fetch_image_model(const std::string& name_or_folder, const HubOptions& options = {});

namespace detail {

using AnyImageConfig = std::variant<ImageConfig, VitConfig>;

AnyImageConfig read_any_image_config(const std::filesystem::path& folder);

}  // namespace detail
}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_VISION
#include <halfstep/models/image_models.ipp>
#endif
