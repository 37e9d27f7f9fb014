#pragma once

#include <halfstep/io/safetensors.hpp>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace halfstep::detail {

inline constexpr std::string_view adapter_prefix = "base_model.model.";

/// What adapter_config.json says.
struct AdapterSettings {
  Index rank = 0;
  double alpha = 0;
  double dropout = 0;
  std::string task_type{};
};

/// Refuses the variants of LoRA that we would compute wrongly.
AdapterSettings read_adapter_settings(const std::filesystem::path& folder);

/// A model's tensors as they are stored, with a PEFT adapter merged into them if there is one.
class StoredWeights {
 public:
  /// From an adapter's name for a tensor to the one that the model's own file may have for it.
  using Rename = std::string (*)(std::string name);

  explicit StoredWeights(const std::filesystem::path& file_or_folder, const std::filesystem::path& adapter = {},
                         Rename rename = nullptr);

  const std::filesystem::path& path() const { return base_.path(); }
  const std::optional<AdapterSettings>& adapter() const { return settings_; }

  /// In alphabetical order.
  std::vector<std::string> names() const;
  bool contains(const std::string& name) const { return replaced_.contains(name) || base_.contains(name); }
  const std::vector<std::int64_t>& shape(const std::string& name) const;

  /// Whether the adapter supplies the tensor or changes it.
  bool is_adapted(const std::string& name) const { return replaced_.contains(name) || factored_.contains(name); }

  void read(const std::string& name, Index first, std::span<float> out) const;
  void read(const std::string& name, Index first, std::span<double> out) const;

 private:
  std::string name_in_base(const std::string& name) const;
  void add_factors(const std::string& layer);
  template <class T>
  void read_merged(const std::string& name, Index first, std::span<T> out) const;

  TensorArchive base_;
  Rename rename_;
  std::optional<AdapterSettings> settings_;
  std::optional<TensorArchive> adapter_;
  std::map<std::string, std::string> replaced_;  ///< From our name for a tensor to the adapter's.
  std::map<std::string, std::string> factored_;  ///< From our name for a weight to the adapter's for its layer.
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_FILES
#include <halfstep/io/stored_weights.ipp>
#endif
