#pragma once

#include <halfstep/models/text/pretrained.hpp>
#include <halfstep/tasks/task_model.hpp>

namespace halfstep::detail::tasks {

/// A text model's files, and how a task is to use them.
template <class Options>
struct EncoderSetup {
  std::string name;
  std::filesystem::path folder;  ///< Empty for a new model.
  AnyTextConfig config;
  Options options;
  TextFormats formats;  ///< The architectures that it may open.
};

template <class Options>
EncoderSetup<Options> open_encoder(const std::string& model, const Options& options, TextFormats formats,
                                   const std::vector<std::string>& further_files = {}) {
  const std::filesystem::path folder =
      fetch_one_of(formats, model, {.revision = options.revision, .log = options.log}, further_files);
  return {.name = model,
          .folder = folder,
          .config = read_text_config(folder, formats),
          .options = options,
          .formats = formats};
}

/// For a job that is made from a setup.
template <class OwnJob, class Options>
OpenJob opener_of(const EncoderSetup<Options>& setup) {
  return [setup](const std::filesystem::path& saved) {
    return std::make_shared<OwnJob>(saved.empty() ? setup : open_encoder(saved.string(), setup.options, setup.formats));
  };
}

template <class Task>
Examples<Task> examples_in(std::shared_ptr<const ExampleSource> source) {
  return Access::make<Examples<Task>>(Selection{.source = std::move(source)});
}

}  // namespace halfstep::detail::tasks
