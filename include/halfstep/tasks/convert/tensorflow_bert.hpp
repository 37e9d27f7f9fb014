#pragma once

#include <halfstep/backend/runtime.hpp>

#include <filesystem>
#include <optional>

namespace halfstep {

/// For `convert_tensorflow_bert`.
struct ConvertBertOptions {
  /// By default it follows from the vocabulary.
  std::optional<bool> cased{};
  /// Replace a model that is in the output folder. It stays until the new one is whole.
  bool overwrite = false;
  /// By default standard error.
  Log log{};
};

/// Turns one of Google's original BERT releases, or a checkpoint of its scripts, into a Hugging Face model folder.
/// `source` is a folder with bert_config.json, vocab.txt and one checkpoint, or one checkpoint in such a folder. The
/// optimizer's state is left out. A checkpoint may have 262,144 tensors of 16 axes, and an index of 256 MiB.
HALFSTEP_TASKS_INLINE void convert_tensorflow_bert(const std::filesystem::path& source,
                                                   const std::filesystem::path& output,
                                                   const ConvertBertOptions& options = {});

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TASKS
#include <halfstep/tasks/convert/tensorflow_bert.ipp>
#endif
