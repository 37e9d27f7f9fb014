#pragma once

#include <halfstep/io/json.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/io/stored_weights.hpp>

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

namespace halfstep::detail {

/// PEFT has many variants of LoRA, and gains more. Each is turned on by a key of one of these forms.
inline void refuse_adapter_variants(const JsonView& file) {
  require(file["peft_type"].string() == "LORA", file["peft_type"].place(), ": only LORA is supported");
  const std::set<std::string> others{"fan_in_fan_out", "lora_bias", "layer_replication", "alora_invocation_tokens"};
  for (const auto& [key, value] : file.object()) {
    const bool variant =
        key.starts_with("use_") || key.ends_with("_config") || key.ends_with("_pattern") || others.contains(key);
    require(!variant || key == "layers_pattern" || value.empty() || value == false, file[key].place(),
            ": is not supported");
  }
  // Other ways to start change the base model's weights too.
  const JsonView start = file["init_lora_weights"];
  require(!start.json().is_string() || start.string() == "gaussian", start.place(), ": ", start.json().dump(),
          " is not supported");
}

HALFSTEP_FILES_INLINE AdapterSettings read_adapter_settings(const std::filesystem::path& folder) {
  const Json json = read_json(folder / adapter_settings);
  const JsonView file(json, (folder / adapter_settings).string());
  refuse_adapter_variants(file);
  const auto number = [&](const char* key) {
    require(file[key].json().is_number(), file[key].place(), ": must be a number");
    return file[key].json().get<double>();
  };
  return {.rank = file["r"].natural(1 << 24),
          .alpha = number("lora_alpha"),
          .dropout = file["lora_dropout"] ? number("lora_dropout") : 0,
          .task_type = file["task_type"] ? file["task_type"].string() : ""};
}

inline constexpr std::string_view down_suffix = ".lora_A.weight";
inline constexpr std::string_view up_suffix = ".lora_B.weight";

inline Index element_count(const std::vector<std::int64_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies<>());
}

[[gnu::cold]] HALFSTEP_FILES_INLINE StoredWeights::StoredWeights(const std::filesystem::path& file_or_folder,
                                                                 const std::filesystem::path& adapter, Rename rename)
    : base_(file_or_folder), rename_(rename) {
  if (adapter.empty()) return;
  settings_ = read_adapter_settings(adapter);
  adapter_.emplace(adapter / adapter_weights);
  for (const std::string& stored : adapter_->names()) {
    const bool factor = stored.ends_with(down_suffix) || stored.ends_with(up_suffix);
    require(stored.starts_with(adapter_prefix) && (factor || stored.find(".lora_") == std::string::npos),
            adapter_->path().string(), ": the model has no place for '", stored, "'");
    if (factor) {
      add_factors(stored.substr(0, stored.size() - down_suffix.size()));
      continue;
    }
    std::string name = stored.substr(adapter_prefix.size());
    // PEFT wraps an adapted layer, whose bias may have been trained too.
    constexpr std::string_view wrapper = ".base_layer";
    if (const auto at = name.find(wrapper); at != std::string::npos) name.erase(at, wrapper.size());
    replaced_[name_in_base(name)] = stored;
  }
}

/// Either file may be of a bare encoder, whose names lack a prefix such as "bert.".
HALFSTEP_FILES_INLINE std::string StoredWeights::name_in_base(const std::string& name) const {
  const auto unprefixed = [](const std::string& full) { return full.substr(full.find('.') + 1); };
  for (const std::string& wanted : {name, rename_ != nullptr ? rename_(name) : name}) {
    if (base_.contains(wanted)) return wanted;
    if (base_.contains(unprefixed(wanted))) return unprefixed(wanted);
    for (const std::string& candidate : base_.names()) {
      if (unprefixed(candidate) == wanted) return candidate;
    }
  }
  // `transformers` gives a decoder another name under the head for questions than under its other heads.
  const bool may_be_decoder = name.starts_with("transformer.") || name.starts_with("model.");
  for (const std::string& candidate : {"transformer." + unprefixed(name), "model." + unprefixed(name)}) {
    if (may_be_decoder && base_.contains(candidate)) return candidate;
  }
  return name;
}

HALFSTEP_FILES_INLINE void StoredWeights::add_factors(const std::string& layer) {
  const std::string source = adapter_->path().string();
  const std::string down = message(layer, down_suffix);
  const std::string up = message(layer, up_suffix);
  require(adapter_->contains(down) && adapter_->contains(up), source, ": '", layer, "' has half an adapter");
  const std::string name = name_in_base(
      down.substr(adapter_prefix.size(), down.size() - adapter_prefix.size() - down_suffix.size()) + ".weight");
  require(base_.contains(name), source, ": ", path().string(), " has no place for '", down, "'");
  std::vector<std::int64_t> wanted = base_.shape(name);
  const Index rank = settings_->rank;
  const Index rows = wanted.empty() ? 0 : std::exchange(wanted[0], rank);
  require(rank > 0 && rows > 0 && adapter_->shape(down) == wanted &&
              element_count(adapter_->shape(up)) == rows * rank && adapter_->shape(up).at(0) == rows,
          source, ": '", layer, "' does not fit ", path().string(), " at the rank ", rank);
  factored_[name] = layer;
}

HALFSTEP_FILES_INLINE std::vector<std::string> StoredWeights::names() const {
  std::vector<std::string> all = base_.names();
  for (const auto& entry : replaced_) {
    if (!base_.contains(entry.first)) all.insert(std::lower_bound(all.begin(), all.end(), entry.first), entry.first);
  }
  return all;
}

HALFSTEP_FILES_INLINE const std::vector<std::int64_t>& StoredWeights::shape(const std::string& name) const {
  return replaced_.contains(name) ? adapter_->shape(replaced_.at(name)) : base_.shape(name);
}

template <class T>
void StoredWeights::read_merged(const std::string& name, Index first, std::span<T> out) const {
  if (replaced_.contains(name)) {
    adapter_->read(replaced_.at(name), first, out);
  } else {
    base_.read(name, first, out);
  }
  if (!factored_.contains(name) || out.empty()) return;
  const Index rank = settings_->rank;
  const Index rows = base_.shape(name)[0];
  const Index inputs = element_count(base_.shape(name)) / rows;
  require(shape(name) == base_.shape(name), adapter_->path().string(), ": '", name, "' does not fit its adapter");
  std::vector<double> down(rank * inputs);
  std::vector<double> up(rows * rank);
  adapter_->read(message(factored_.at(name), down_suffix), 0, std::span(down));
  adapter_->read(message(factored_.at(name), up_suffix), 0, std::span(up));
  const double scale = settings_->alpha / static_cast<double>(rank);
  for (Index i = 0; i < std::ssize(out); ++i) {
    const Index row = (first + i) / inputs;
    const Index column = (first + i) % inputs;
    double change = 0;
    for (Index r = 0; r < rank; ++r) change += up[row * rank + r] * down[r * inputs + column];
    out[i] = static_cast<T>(out[i] + scale * change);
  }
}

HALFSTEP_FILES_INLINE void StoredWeights::read(const std::string& name, Index first, std::span<float> out) const {
  read_merged(name, first, out);
}

HALFSTEP_FILES_INLINE void StoredWeights::read(const std::string& name, Index first, std::span<double> out) const {
  read_merged(name, first, out);
}

}  // namespace halfstep::detail
