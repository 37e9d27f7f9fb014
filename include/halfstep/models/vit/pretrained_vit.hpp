#pragma once

#include <halfstep/io/adapter.hpp>
#include <halfstep/io/weights.hpp>
#include <halfstep/models/load_options.hpp>
#include <halfstep/models/output_layer.hpp>
#include <halfstep/models/vit/vit.hpp>

#include <filesystem>
#include <string>
#include <vector>

namespace halfstep {

/// Reads a folder of `transformers`, with its preprocessing. `labels` is empty unless it has a classifier.
VitConfig read_vit_config(const std::filesystem::path& folder);

namespace detail {

LoadReport load_vit(Runtime& runtime, const ParameterList& parameters, const VitConfig& config,
                    const std::filesystem::path& folder, const LoadOptions& options = {});

/// `labels` is empty for an encoder. The table of positions is written for images of `image_size`.
void save_vit(const ParameterList& parameters, const VitConfig& config, const std::vector<std::string>& labels,
              Index image_size, const std::filesystem::path& folder);

/// A stored classifier, with every digit that the file has.
OutputLayer read_vit_classifier(const std::filesystem::path& folder);

}  // namespace detail

/// With the folder's PEFT adapter merged in, if it has one. A missing tensor is an error. A classifier for the same
/// labels is kept, in any order. One for other labels gets new values, unless `options` keeps it.
template <class P, class D, class Wide>
LoadReport load_pretrained(const Context<D>& context, VitClassifier<P, D, Wide>& model,
                           const std::filesystem::path& folder, const LoadOptions& options = {}) {
  return detail::load_vit(detail::runtime_of(context), detail::parameters_of<detail::Use::values>(model),
                          model.config(), folder, options);
}
template <class P, class D, class Wide>
LoadReport load_pretrained(const Context<D>& context, Vit<P, D, Wide>& model, const std::filesystem::path& folder,
                           const LoadOptions& options = {}) {
  return detail::load_vit(detail::runtime_of(context), detail::parameters_of<detail::Use::values>(model),
                          model.config(), folder, options);
}

/// Writes a folder, with the preprocessing, that load_pretrained and `transformers` open. It replaces all the files of
/// any model there, at once.
template <class P, class D, class Wide>
void save_pretrained(VitClassifier<P, D, Wide>& model, const std::filesystem::path& folder) {
  const VitConfig& config = model.config();
  detail::save_vit(detail::parameters_of<detail::Use::values>(model), config, config.labels, config.image_size, folder);
}
template <class P, class D, class Wide>
void save_pretrained(Vit<P, D, Wide>& model, const std::filesystem::path& folder) {
  const VitConfig& config = model.config();
  detail::save_vit(detail::parameters_of<detail::Use::values>(model), config, {}, config.image_size, folder);
}

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_VISION
#include <halfstep/models/vit/pretrained_vit.ipp>
#endif
