#pragma once

#include <halfstep/io/parameter_files.hpp>
#include <halfstep/models/load_options.hpp>
#include <halfstep/models/output_layer.hpp>
#include <halfstep/models/scores.hpp>

#include <map>
#include <string>
#include <vector>

// Which of a stored classifier a new model keeps.
namespace halfstep::detail {

/// A classifier's outputs.
struct Outputs {
  const std::vector<std::string>& labels;
  Problem problem;
};

/// For each wanted label, its place among the stored ones. Empty unless the two are the same in some order.
inline std::vector<Index> permutation_of(Outputs stored, Outputs wanted) {
  if (stored.problem != wanted.problem || stored.labels.size() != wanted.labels.size()) return {};
  // Names may repeat, as two of ImageNet's do.
  std::multimap<std::string, Index> unclaimed;
  for (const std::string& label : stored.labels) unclaimed.emplace(label, std::ssize(unclaimed));
  std::vector<Index> rows;
  for (const std::string& label : wanted.labels) {
    const auto found = unclaimed.lower_bound(label);
    if (found == unclaimed.end() || found->first != label) return {};
    rows.push_back(found->second);
    unclaimed.erase(found);
  }
  return rows;
}

/// Whether the stored classifier is kept. If its rows must move, that goes into `rules`.
inline bool keep_head(Outputs stored, Outputs wanted, const LoadOptions& options, LoadRules& rules) {
  require(options.head_rows.empty() || !stored.labels.empty(),
          "load_pretrained: head_rows is given, but the folder has no classifier");
  const std::vector<Index> rows = options.head_rows.empty() ? permutation_of(stored, wanted) : options.head_rows;
  bool moved = rows.size() != stored.labels.size();
  for (Index i = 0; i < std::ssize(rows); ++i) moved = moved || rows[i] != i;
  if (moved) rules.head_rows = rows;
  return !rows.empty();
}

/// What `transformers` calls outputs that nobody has named.
inline std::vector<std::string> numbered_labels(Index count) {
  std::vector<std::string> labels;
  labels.reserve(count);
  for (Index id = 0; id < count; ++id) labels.push_back(message("LABEL_", id));
  return labels;
}

/// The outputs of a stored layer, or 0 if it is absent.
inline Index stored_outputs(const StoredWeights& weights, const std::string& layer) {
  const std::string name = layer + ".weight";
  const bool matrix = weights.contains(name) && weights.shape(name).size() == 2 && weights.shape(name)[1] > 0;
  return matrix ? weights.shape(name)[0] : 0;
}

/// With all the digits that the file has. Loading the model has checked its shape.
inline OutputLayer read_output_layer(const StoredWeights& weights, const std::string& name) {
  const auto shape = weights.shape(name + ".weight");
  OutputLayer layer{.weight = std::vector<float>(shape[0] * shape[1]), .bias = std::vector<float>(shape[0])};
  weights.read(name + ".weight", 0, std::span(layer.weight));
  if (weights.contains(name + ".bias")) weights.read(name + ".bias", 0, std::span(layer.bias));
  return layer;
}

}  // namespace halfstep::detail
