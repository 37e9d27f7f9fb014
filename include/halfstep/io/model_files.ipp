#pragma once

#include <halfstep/io/file.hpp>
#include <halfstep/io/model_files.hpp>

#include <fnmatch.h>

#include <algorithm>
#include <initializer_list>

namespace halfstep::detail {

inline bool matches_any(const std::string& name, std::initializer_list<const char*> patterns) {
  return std::any_of(patterns.begin(), patterns.end(),
                     [&](const char* pattern) { return ::fnmatch(pattern, name.c_str(), 0) == 0; });
}

inline bool is_weights_file(const std::string& name) {
  return matches_any(name, {weights_file_name, shard_index_file_name, "model-[0-9]*-of-[0-9]*.safetensors",
                            "pytorch_model.bin", "pytorch_model.bin.index.json", "pytorch_model-[0-9]*-of-[0-9]*.bin",
                            "tf_model.h5", "flax_model.msgpack"});
}

inline bool is_tokenizer_file(const std::string& name) {
  return matches_any(name, {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
                            "vocab.txt", "vocab.json", "merges.txt", "sentencepiece.bpe.model", "spiece.model"});
}

inline bool is_adapter_file(const std::string& name) {
  return matches_any(name, {adapter_settings, adapter_weights, adapted_config_file_name, "adapter_model.bin"});
}

/// Those of sentence-transformers.
inline bool is_pooling_file(const std::filesystem::path& folder, const std::string& name) {
  return matches_any(name, {"modules.json", "sentence_bert_config.json", "config_sentence_transformers.json",
                            "1_Pooling", "2_Normalize"}) &&
         is_folder(folder / "1_Pooling");
}

HALFSTEP_FILES_INLINE std::vector<std::string> model_files_in(const std::filesystem::path& folder, ModelPart part) {
  std::vector<std::string> found;
  for (const std::string& name : names_in(folder)) {
    const bool whole = name == config_file_name || name == preprocessor_file_name || is_weights_file(name) ||
                       is_pooling_file(folder, name);
    if ((whole && part == ModelPart::all) || (is_tokenizer_file(name) && part != ModelPart::adapter) ||
        (is_adapter_file(name) && part != ModelPart::tokenizer)) {
      found.push_back(name);
    }
  }
  return found;
}

HALFSTEP_FILES_INLINE void drop_model_files(StagedFolder& staged, ModelPart part) {
  for (const std::string& name : model_files_in(staged.folder(), part)) staged.drop(name);
}

HALFSTEP_FILES_INLINE bool has_weights(const std::filesystem::path& folder) {
  const std::vector<std::string> names = names_in(folder);
  return std::any_of(names.begin(), names.end(),
                     [&](const std::string& name) { return is_weights_file(name) && is_file(folder / name); });
}

}  // namespace halfstep::detail
