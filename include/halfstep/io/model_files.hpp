#pragma once

#include <halfstep/io/staged_folder.hpp>

#include <filesystem>
#include <string>
#include <vector>

// The files of a model folder.
namespace halfstep::detail {

inline constexpr const char* config_file_name = "config.json";
inline constexpr const char* weights_file_name = "model.safetensors";
inline constexpr const char* shard_index_file_name = "model.safetensors.index.json";
inline constexpr const char* preprocessor_file_name = "preprocessor_config.json";
inline constexpr const char* adapter_weights = "adapter_model.safetensors";
inline constexpr const char* adapter_settings = "adapter_config.json";
/// The adapted model's config.json. Under that name, it would make `transformers` look for the weights beside it.
inline constexpr const char* adapted_config_file_name = "adapted_config.json";

enum class ModelPart { all, tokenizer, adapter };

/// The names in a folder that we or `transformers` would take for that part of a model.
std::vector<std::string> model_files_in(const std::filesystem::path& folder, ModelPart part = ModelPart::all);

/// So that none of them stays beside the files that replace them.
void drop_model_files(StagedFolder& staged, ModelPart part = ModelPart::all);

/// Whether a folder has a model's own weights, in any format.
bool has_weights(const std::filesystem::path& folder);

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_FILES
#include <halfstep/io/model_files.ipp>
#endif
