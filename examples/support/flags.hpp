#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace examples {

/// The flags that the programs share; command_line.hpp describes each. The optional ones default to what suits the
/// model.
struct SharedFlags {
  std::string model = "sentence-transformers/all-MiniLM-L6-v2";
  std::vector<std::string> train, valid;
  double valid_fraction = 0;
  std::string predict, output, encoding;
  bool skip_faulty = false;

  std::string precision, device = "cpu";
  int threads = 0;
  std::uint64_t seed = 1;

  std::vector<std::string> added_tokens;
  std::optional<std::int64_t> max_length;

  std::optional<std::int64_t> epochs;
  std::int64_t max_steps = 0, batch = 32, micro_batch = 0, log_every = 0;
  bool keep_order = false, group_by_length = false;
  std::string optimizer = "adamw", schedule = "linear";
  std::optional<double> lr;
  double weight_decay = 0.01, warmup = 0.1, clip = 1;
  std::vector<std::string> freeze;
  std::int64_t lora = 0;
  bool recompute = false, plan = false;
  std::int64_t memory_limit = 0;

  std::int64_t eval_every = 0, patience = 0, checkpoint_every = 0, keep_checkpoints = 2;
  std::string best_metric;
  bool resume = false, audit = false;
  std::vector<std::int64_t> fp32_layers;

  bool shard = false, bf16_gradients = false, local_batch_norm = false;
  std::string scale_with_ranks = "none";
  double rank_timeout = 600;

  std::map<std::string, std::string> settings;  ///< The flags that a resumed run must repeat, as text.
};

}  // namespace examples
