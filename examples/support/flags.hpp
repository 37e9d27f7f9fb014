#pragma once

#include <halfstep/backend/replicas.hpp>
#include <halfstep/tasks/embeddings/options.hpp>
#include <halfstep/tasks/fine_tune_options.hpp>
#include <halfstep/tasks/images/options.hpp>
#include <halfstep/tasks/questions/options.hpp>
#include <halfstep/tasks/tags/options.hpp>
#include <halfstep/tasks/texts/options.hpp>

#include <string>
#include <vector>

namespace examples {

namespace hs = halfstep;

inline const std::vector<std::string> precision_names{"fp32", "tf32", "fp16", "bf16", "pure-bf16", "int16", "int8"};

/// The flags that the programs share; command_line.hpp describes each.
struct SharedFlags {
  std::string model = "sentence-transformers/all-MiniLM-L6-v2";
  std::vector<std::string> train;
  std::vector<std::string> valid;
  std::string predict;
  double valid_fraction = 0;

  std::string precision = "auto";
  std::string device = "cpu";
  int xla_devices = 0;
  int threads = 0;
  std::uint64_t seed = 1;
  bool plan = false;

  hs::FineTuneOptions training;
  hs::ReplicaOptions replicas;
  std::string scale_with_ranks = "none";
  bool independent = false;
};

/// With a task's own options.
template <class Options>
struct Flags : SharedFlags {
  Options task;
};

/// Each program's flags.cpp defines one. It returns false after printing the help, and throws if the flags are wrong.
bool parse_flags(int argc, char** argv, Flags<hs::TextClassificationOptions>& flags);
bool parse_flags(int argc, char** argv, Flags<hs::QuestionAnsweringOptions>& flags);
bool parse_flags(int argc, char** argv, Flags<hs::ImageClassificationOptions>& flags);
bool parse_flags(int argc, char** argv, Flags<hs::TokenTaggingOptions>& flags);
bool parse_flags(int argc, char** argv, Flags<hs::TextEmbeddingOptions>& flags);

}  // namespace examples
