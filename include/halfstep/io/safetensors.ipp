#pragma once

#include <halfstep/io/conversion_advice.hpp>
#include <halfstep/io/json.hpp>
#include <halfstep/io/safetensors.hpp>
#include <halfstep/io/shard_index.hpp>
#include <halfstep/io/strings.hpp>
#include <halfstep/numeric/bfloat16.hpp>
#include <halfstep/numeric/half.hpp>

#include <algorithm>
#include <bit>
#include <initializer_list>
#include <limits>

namespace halfstep::detail {

static_assert(std::endian::native == std::endian::little, "safetensors files are read on little-endian machines only");

/// The width of an element, or 0 for a name that the format does not have.
inline std::uint64_t dtype_bits(std::string_view dtype) {
  const auto among = [&](std::initializer_list<std::string_view> names) {
    return std::find(names.begin(), names.end(), dtype) != names.end();
  };
  if (among({"F64", "I64", "U64", "C64"})) return 64;
  if (among({"F32", "I32", "U32"})) return 32;
  if (among({"F16", "BF16", "I16", "U16"})) return 16;
  if (among({"BOOL", "I8", "U8", "F8_E4M3", "F8_E5M2", "F8_E8M0", "F8_E4M3FNUZ", "F8_E5M2FNUZ"})) return 8;
  if (among({"F6_E2M3", "F6_E3M2"})) return 6;
  return dtype == "F4" ? 4 : 0;
}

/// The bytes that a tensor takes in a file. `place` names it in errors.
inline std::uint64_t stored_size(const std::string& dtype, const std::vector<std::int64_t>& shape,
                                 const std::string& place) {
  std::uint64_t bits = dtype_bits(dtype);
  if (bits == 0) fail(place, ": unknown dtype \"", dtype, "\"");
  bool empty = false;
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail(place, ": the shape has the negative size ", extent);
    empty = empty || extent == 0;
    const auto factor = static_cast<std::uint64_t>(std::max<std::int64_t>(extent, 1));
    if (bits > std::numeric_limits<std::uint64_t>::max() / factor) fail(place, ": the shape's size overflows");
    bits *= factor;
  }
  if (empty) return 0;
  if (bits % 8 != 0) fail(place, ": its ", dtype, " elements do not fill a whole number of bytes");
  return bits / 8;
}

HALFSTEP_FILES_INLINE TensorArchive::TensorArchive(std::filesystem::path file_or_folder)
    : path_(std::move(file_or_folder)) {
  if (!is_folder(path_)) {
    entries_ = read_entries(path_);
  } else if (is_file(path_ / weights_file_name)) {
    path_ /= weights_file_name;
    entries_ = read_entries(path_);
  } else if (is_file(path_ / shard_index_file_name)) {
    path_ /= shard_index_file_name;
    read_shards();
  } else if (is_file(path_ / "pytorch_model.bin") || is_file(path_ / "pytorch_model.bin.index.json")) {
    fail(path_.string(), " has its weights as pytorch_model.bin, but halfstep reads ", weights_file_name, ". ",
         conversion_advice(kind_of_model(path_ / config_file_name), path_.string()));
  } else {
    fail(path_.string(), " has no weights: there is neither ", weights_file_name, " nor ", shard_index_file_name);
  }
}

HALFSTEP_FILES_INLINE std::vector<std::string> TensorArchive::names() const {
  std::vector<std::string> result;
  result.reserve(entries_.size());
  for (const auto& entry : entries_) result.push_back(entry.first);
  return result;
}

HALFSTEP_FILES_INLINE const TensorArchive::Entry& TensorArchive::find(std::string_view name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) fail(path_.string(), " has no tensor named ", name);
  return found->second;
}

template <class Stored, class T, class Decode>
void TensorArchive::read_as(const Entry& entry, std::uint64_t first, std::span<T> out, Decode decode) {
  const std::uint64_t offset = entry.offset + first * sizeof(Stored);
  if constexpr (std::is_same_v<Stored, T>) {
    entry.file->read(offset, std::as_writable_bytes(out));
  } else {
    // A block stays in the L2 cache between the read and the conversion.
    std::vector<Stored> block(std::min(out.size(), (std::size_t{1} << 17) / sizeof(Stored)));
    for (std::size_t done = 0; done < out.size(); done += block.size()) {
      const std::size_t count = std::min(block.size(), out.size() - done);
      entry.file->read(offset + done * sizeof(Stored), std::as_writable_bytes(std::span(block.data(), count)));
      for (std::size_t i = 0; i < count; ++i) out[done + i] = static_cast<T>(decode(block[i]));
    }
  }
}

template <class T>
void TensorArchive::read_converted(std::string_view name, std::int64_t first, std::span<T> out) const {
  const Entry& entry = find(name);
  const std::uint64_t count = entry.bytes * 8 / dtype_bits(entry.dtype);
  const auto start = static_cast<std::uint64_t>(first);
  if (first < 0 || start > count || out.size() > count - start) {
    fail(entry.file->path().string(), ": tensor ", name, " has ", count, " elements, so ", out.size(),
         " cannot be read from element ", first);
  }
  if (entry.dtype == "F32") {
    read_as<float>(entry, start, out, [](float value) { return value; });
  } else if (entry.dtype == "F64") {
    read_as<double>(entry, start, out, [](double value) { return value; });
  } else if (entry.dtype == "F16") {
    read_as<std::uint16_t>(entry, start, out, [](std::uint16_t bits) { return float(half::from_bits(bits)); });
  } else if (entry.dtype == "BF16") {
    read_as<std::uint16_t>(entry, start, out, [](std::uint16_t bits) { return float(bfloat16::from_bits(bits)); });
  } else {
    fail(entry.file->path().string(), ": tensor ", name, " holds ", entry.dtype,
         ", but only F64, F32, F16 and BF16 can be read");
  }
}

HALFSTEP_FILES_INLINE void TensorArchive::read(std::string_view name, std::int64_t first, std::span<float> out) const {
  read_converted(name, first, out);
}

HALFSTEP_FILES_INLINE void TensorArchive::read(std::string_view name, std::int64_t first, std::span<double> out) const {
  read_converted(name, first, out);
}

HALFSTEP_FILES_INLINE std::string TensorArchive::read_header(const InputFile& file) {
  constexpr std::uint64_t max_length = 100'000'000;  // the format's own limit
  const std::string source = file.path().string();
  const std::uint64_t size = file.size();
  std::uint64_t length = 0;
  if (size < sizeof length) fail(source, " is truncated: it has only ", size, " bytes");
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > max_length) {
    const bool pointer = std::string_view(reinterpret_cast<const char*>(&length), sizeof length) == "version ";
    fail(source, pointer ? " is a Git LFS pointer instead of the weights: run `git lfs pull`"
                         : " is not a safetensors file: it does not start with the length of a header");
  }
  if (length > size - sizeof length) {
    fail(source, " is truncated: it has ", size, " bytes, but its header alone takes ", length + sizeof length);
  }
  std::string header(length, '\0');
  file.read(sizeof length, std::as_writable_bytes(std::span(header)));
  return header;
}

HALFSTEP_FILES_INLINE TensorArchive::Entries TensorArchive::read_entries(const std::filesystem::path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  const std::string text = read_header(*file);
  const std::uint64_t data_start = sizeof(std::uint64_t) + text.size();
  const std::string source = "the header of " + path.string();
  const Json json = parse_json(text, source);
  const JsonView header(json, source);
  Entries entries;
  for (const auto& member : header.object()) {
    if (member.first == "__metadata__") continue;
    const JsonView tensor = header[member.first];
    Entry entry{file, tensor["dtype"].string(), {}};
    for (const JsonView& extent : tensor["shape"].elements()) entry.shape.push_back(extent.natural());
    entry.bytes = stored_size(entry.dtype, entry.shape, tensor.place());
    const auto offsets = tensor["data_offsets"].elements();
    if (offsets.size() != 2) fail(tensor.place(), ": data_offsets must hold a start and an end");
    const std::int64_t span = offsets[1].natural() - offsets[0].natural();
    if (span != static_cast<std::int64_t>(entry.bytes)) {
      fail(tensor.place(), ": ", entry.dtype, " of shape ", tensor["shape"].json().dump(), " takes ", entry.bytes,
           " bytes, but data_offsets span ", span);
    }
    entry.offset = data_start + static_cast<std::uint64_t>(offsets[0].natural());
    entries.emplace(member.first, std::move(entry));
  }
  check_layout(entries, data_start, *file);
  return entries;
}

HALFSTEP_FILES_INLINE void TensorArchive::check_layout(const Entries& entries, std::uint64_t data_start,
                                                       const InputFile& file) {
  std::multimap<std::pair<std::uint64_t, std::uint64_t>, std::string_view> by_offset;
  for (const auto& [name, entry] : entries) by_offset.emplace(std::pair(entry.offset, entry.bytes), name);
  const std::string source = file.path().string();
  const std::uint64_t size = file.size();
  std::uint64_t end = data_start;
  for (const auto& [range, name] : by_offset) {
    if (range.first < end) fail(source, ": tensor ", name, " overlaps the one before it, at byte ", range.first);
    if (range.first > end) fail(source, ": there is a gap before tensor ", name, ", at byte ", end);
    end += range.second;
    if (end > size) fail(source, " is truncated: it has ", size, " bytes, but tensor ", name, " ends at byte ", end);
  }
  if (end < size) fail(source, " has ", size - end, " bytes after its last tensor");
}

HALFSTEP_FILES_INLINE void TensorArchive::read_shards() {
  const ShardIndex index = read_shard_index(path_);
  std::map<std::string, Entries> shards;
  for (const std::string& shard : index.shards) {
    const auto file = path_.parent_path() / shard;
    if (!is_file(file)) fail(path_.string(), " lists the shard ", shard, ", which is missing");
    shards.emplace(shard, read_entries(file));
  }
  for (const auto& [name, shard] : index.shard_of_tensor) {
    auto entry = shards[shard].extract(name);
    if (!entry) fail(path_.string(), " places tensor ", name, " in ", shard, ", which does not hold it");
    entries_.insert(std::move(entry));
  }
  // Like transformers, also take tensors that the index leaves out.
  for (auto& shard : shards) entries_.merge(shard.second);
}

HALFSTEP_FILES_INLINE void write_safetensors(const std::filesystem::path& file,
                                             const std::vector<TensorToWrite>& tensors) {
  std::multimap<std::uint64_t, const TensorToWrite*, std::greater<>> by_width;
  for (const TensorToWrite& tensor : tensors) by_width.emplace(dtype_bits(tensor.dtype), &tensor);
  const auto place = [&](const TensorToWrite& tensor) {
    return "cannot write " + file.string() + ", tensor " + tensor.name;
  };

  Json json;
  json["__metadata__"]["format"] = "pt";
  std::uint64_t offset = 0;
  for (const auto& [width, tensor] : by_width) {
    if (json.contains(tensor->name)) fail(place(*tensor), ": the name is already taken");
    if (find_invalid_utf8(tensor->name) != std::string::npos) fail(place(*tensor), ": the name is not UTF-8");
    const std::uint64_t end = offset + stored_size(tensor->dtype, tensor->shape, place(*tensor));
    json[tensor->name] = {{"dtype", tensor->dtype}, {"shape", tensor->shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string header = json.dump();
  header.resize((header.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = header.size();

  AtomicFile output(file);
  output.write(std::as_bytes(std::span(&length, 1)));
  output.write(header);
  for (const auto& [width, tensor] : by_width) {
    std::uint64_t written = 0;
    tensor->contents([&](std::span<const std::byte> piece) {
      output.write(piece);
      written += piece.size();
    });
    const std::uint64_t expected = stored_size(tensor->dtype, tensor->shape, place(*tensor));
    if (written != expected) fail(place(*tensor), ": its shape needs ", expected, " bytes, got ", written);
  }
  output.commit();
}

}  // namespace halfstep::detail
