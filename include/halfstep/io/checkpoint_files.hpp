#pragma once

#include <halfstep/io/crc32c.hpp>
#include <halfstep/io/json.hpp>
#include <halfstep/io/safetensors.hpp>
#include <halfstep/tensor/state.hpp>

// One checkpoint's three files; docs/checkpoints.md gives the format.
namespace halfstep::detail {

inline constexpr int checkpoint_version = 1;
inline constexpr const char *state_file = "state.json", *tensors_file = "tensors.safetensors",
                            *checksums_file = "checksums.json";

inline std::uint32_t checksum_of(const std::filesystem::path& path) {
  const Descriptor file(path, O_RDONLY);
  if (!file.is_open()) fail_system("open", path);
  std::uint32_t crc = 0;
  for_each_block(file, path, [&](std::string_view block) { crc = crc32c(block, crc); });
  return crc;
}

inline Json number_to_json(double value) {
  if (!std::isfinite(value)) return std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
  const bool whole = value == std::trunc(value) && std::abs(value) < 0x1p53 && !std::signbit(value);
  return whole ? Json(static_cast<std::uint64_t>(value)) : Json(value);
}

inline double number_from_json(const JsonView& value) {
  return value.json().is_number() ? value.json().get<double>() : std::strtod(value.string().c_str(), nullptr);
}

inline TensorToWrite tensor_to_write(const std::string& name, const LazyTensor& tensor) {
  return {name, tensor.shape,
          tensor.element_bytes == 2   ? "BF16"
          : tensor.element_bytes == 4 ? "F32"
                                      : "F64",
          [&tensor](const WriteBytes& write) {
            with_float_of(tensor.element_bytes, [&]<class T>(T /*type*/) {
              for_each_piece_of<T>(tensor,
                                   [&](Index /*first*/, std::span<const T> piece) { write(std::as_bytes(piece)); });
            });
          }};
}

/// Into a folder that exists.
[[gnu::cold]] inline void write_checkpoint(const std::filesystem::path& folder, const StateContents& contents) {
  Json state{{"format", "halfstep-checkpoint"}, {"version", checkpoint_version},
             {"settings", contents.settings},   {"circumstances", contents.circumstances},
             {"texts", contents.texts},         {"numbers", Json::object()}};
  for (const auto& [name, numbers] : contents.numbers) {
    Json& list = state["numbers"][name] = Json::array();
    for (const double number : numbers) list.push_back(number_to_json(number));
  }
  try {
    write_file(folder / state_file, state.dump(1) + "\n");
  } catch (const Json::exception&) {
    fail("a name or a text of the state is not UTF-8");
  }
  std::vector<TensorToWrite> tensors;
  tensors.reserve(contents.tensors.size());
  for (const auto& [name, tensor] : contents.tensors) tensors.push_back(tensor_to_write(name, tensor));
  write_safetensors(folder / tensors_file, tensors);
  const Json checksums{{state_file, checksum_of(folder / state_file)},
                       {tensors_file, checksum_of(folder / tensors_file)}};
  write_file(folder / checksums_file, checksums.dump(1) + "\n");
  sync_folder(folder);
}

/// A checkpoint that we may not read is not damaged.
inline void require_permission(const std::filesystem::path& folder) {
  for (const char* file : {checksums_file, state_file, tensors_file}) {
    if (::access((folder / file).c_str(), R_OK) != 0 && errno == EACCES) fail_system("read", folder / file);
  }
}

/// Throws if a file is missing, or is not as it was written. Every version of the format lists its files this way.
/// `only` names a single one to check.
[[gnu::cold]] inline void verify_checkpoint(const std::filesystem::path& folder, std::string_view only = {}) {
  const Json json = read_json(folder / checksums_file);
  const JsonView checksums(json, (folder / checksums_file).string());
  require(json.contains(state_file), checksums.place(), " does not list ", state_file);
  for (const auto& [file, unused] : checksums.object()) {
    if (!only.empty() && file != only) continue;
    require(is_plain_file_name(file), checksums.place(), " names a file outside its folder");
    require(checksums[file].natural() == checksum_of(folder / file), (folder / file).string(),
            " does not match its checksum");
  }
}

/// The tensors stay on disk.
[[gnu::cold]] inline StateContents read_checkpoint(const std::filesystem::path& folder) {
  const Json json = read_json(folder / state_file);
  const JsonView state(json, (folder / state_file).string());
  require(state["format"].json() == "halfstep-checkpoint", state.place(), " is not one of halfstep's");
  require(state["version"].natural() == checkpoint_version, state.place(), " has the format version ",
          state["version"].natural(), ", but this halfstep reads only ", checkpoint_version, "; use a newer one");
  StateContents contents;
  for (const auto& [key, texts] : {std::pair("settings", &contents.settings),
                                   {"circumstances", &contents.circumstances},
                                   {"texts", &contents.texts}}) {
    for (const auto& entry : state[key].object()) (*texts)[entry.first] = state[key][entry.first].string();
  }
  for (const auto& entry : state["numbers"].object()) {
    std::vector<double>& numbers = contents.numbers[entry.first];
    for (const JsonView& number : state["numbers"][entry.first].elements()) numbers.push_back(number_from_json(number));
  }
  const auto archive = std::make_shared<const TensorArchive>(folder / tensors_file);
  for (const std::string& name : archive->names())
    contents.tensors[name] = {archive->shape(name), 0, [archive, name](Index first, std::span<double> piece) {
                                archive->read(name, first, piece);
                              }};
  return contents;
}

}  // namespace halfstep::detail
