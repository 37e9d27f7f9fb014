#pragma once

#include <halfstep/io/model_files.hpp>
#include <halfstep/io/parameter_files.hpp>
#include <halfstep/io/weights.hpp>

namespace halfstep::detail {

HALFSTEP_FILES_INLINE void save_parameters(const ParameterList& parameters, const std::filesystem::path& file) {
  const std::vector<TensorToWrite> tensors = tensors_of(parameters);
  if (file.has_parent_path()) create_folders(file.parent_path());
  write_safetensors(file, tensors);
}

HALFSTEP_FILES_INLINE LoadReport load_parameters(Runtime& runtime, const ParameterList& parameters,
                                                 const std::filesystem::path& file_or_folder) {
  finish_saving(file_or_folder);
  const bool adapted = is_file(file_or_folder / adapter_settings);
  LoadReport report =
      load_values(runtime, parameters, StoredWeights(file_or_folder, adapted ? file_or_folder : ""), {});
  initialize(runtime, parameters);
  return report;
}

}  // namespace halfstep::detail
