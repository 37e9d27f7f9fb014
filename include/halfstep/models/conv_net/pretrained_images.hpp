#pragma once

#include <halfstep/io/weights.hpp>
#include <halfstep/models/conv_net/conv_net.hpp>
#include <halfstep/models/load_options.hpp>

#include <filesystem>
#include <string>
#include <vector>

namespace halfstep {

/// Reads a folder of timm or of `transformers`, with its preprocessing. `labels` is empty unless it has a classifier.
ImageConfig read_image_config(const std::filesystem::path& folder);

/// A model to train from scratch, by timm's name for it, such as "efficientnet_b3", "tf_efficientnet_b0" or "resnet18".
ImageConfig image_config(const std::string& architecture);

namespace detail {

LoadReport load_conv_net(Runtime& runtime, const ParameterList& parameters, const ImageConfig& config,
                         const std::filesystem::path& folder, const LoadOptions& options = {});

/// `labels` is empty for an encoder.
void save_conv_net(const ParameterList& parameters, const ImageConfig& config, const std::vector<std::string>& labels,
                   const std::filesystem::path& folder);

}  // namespace detail

/// A missing tensor is an error. A classifier for the same labels is kept, in any order. One for other labels gets new
/// values, unless `options` keeps it.
template <class P, class D, class Wide>
LoadReport load_pretrained(const Context<D>& context, ImageClassifier<P, D, Wide>& model,
                           const std::filesystem::path& folder, const LoadOptions& options = {}) {
  return detail::load_conv_net(detail::runtime_of(context), detail::parameters_of<detail::Use::values>(model),
                               model.config(), folder, options);
}
template <class P, class D, class Wide>
LoadReport load_pretrained(const Context<D>& context, ImageEncoder<P, D, Wide>& model,
                           const std::filesystem::path& folder, const LoadOptions& options = {}) {
  return detail::load_conv_net(detail::runtime_of(context), detail::parameters_of<detail::Use::values>(model),
                               model.config(), folder, options);
}

/// Writes a folder, with the preprocessing, that load_pretrained and the library that the model came from open. It
/// replaces all the files of any model there, at once.
template <class P, class D, class Wide>
void save_pretrained(ImageClassifier<P, D, Wide>& model, const std::filesystem::path& folder) {
  detail::save_conv_net(detail::parameters_of<detail::Use::values>(model), model.config(), model.config().labels,
                        folder);
}
template <class P, class D, class Wide>
void save_pretrained(ImageEncoder<P, D, Wide>& model, const std::filesystem::path& folder) {
  detail::save_conv_net(detail::parameters_of<detail::Use::values>(model), model.config(), {}, folder);
}

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_VISION
#include <halfstep/models/conv_net/pretrained_images.ipp>
#endif
