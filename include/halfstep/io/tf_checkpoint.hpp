#pragma once

// A TensorFlow checkpoint is PREFIX.index, a LevelDB table from names to protocol buffers, and the files
// PREFIX.data-00000-of-0000N, which hold the tensors end to end.

#include <halfstep/io/crc32c.hpp>
#include <halfstep/io/file.hpp>
#include <halfstep/io/tf_example_wire.hpp>

#include <limits>

namespace halfstep::detail {

class LevelTable {
 public:
  static constexpr std::size_t max_entries = 1 << 18, max_key_bytes = 1024;

  /// The values are views of `bytes`.
  LevelTable(std::string_view bytes, std::string source) : bytes_(bytes), source_(std::move(source)) {
    constexpr std::size_t footer_bytes = 48;
    require(bytes.size() >= footer_bytes && number_at<std::uint64_t>(bytes, bytes.size() - 8) == 0xDB4775248B80FB57,
            source_, " is truncated at byte ", bytes.size(), ", or is not the index of a TensorFlow checkpoint");
    std::string_view footer = bytes.substr(bytes.size() - footer_bytes);
    varint(footer), varint(footer);  // The place of a block that checkpoints leave empty.
    for_each_in_block(footer, [&](const std::string& /*last_key*/, std::string_view handle) {
      for_each_in_block(handle, [&](const std::string& key, std::string_view value) {
        check(entries.emplace(key, value).second && entries.size() <= max_entries, value,
              "names repeat or are too many");
      });
    });
  }

  std::map<std::string, std::string_view> entries;

 private:
  void check(bool condition, std::string_view at, const char* fault) const {
    if (!condition) fail(source_, ", byte ", at.data() - bytes_.data(), ": ", fault, "; the file is damaged");
  }

  std::uint64_t varint(std::string_view& text) const try {
    const char* at = text.data();
    const std::uint64_t value = protozero::decode_varint(&at, text.data() + text.size());
    text.remove_prefix(at - text.data());
    return value;
  } catch (const protozero::exception&) {
    return check(false, text, "a number does not end"), 0;
  }

  template <class F>
  void for_each_in_block(std::string_view handle, const F& f) {
    const std::uint64_t offset = varint(handle), size = varint(handle);
    check(offset <= bytes_.size() && size >= 4 && size <= bytes_.size() - offset && bytes_.size() - offset - size >= 5,
          handle, "a block lies outside the file");
    std::string_view block = bytes_.substr(offset, size);
    check((visited_ += size) <= bytes_.size(), block, "blocks overlap");
    check(masked(crc32c(bytes_.substr(offset, size + 1))) == number_at<std::uint32_t>(bytes_, offset + size + 1), block,
          "a block's checksum is wrong");
    require(bytes_[offset + size] == 0, source_, " is compressed, which is not supported");
    const std::uint64_t restarts = number_at<std::uint32_t>(block, size - 4);
    check(restarts < size / 4, block, "a block is shorter than its own index");
    block.remove_suffix(4 * (restarts + 1));
    // Each key repeats the start of the one before.
    for (std::string key; !block.empty();) {
      const std::uint64_t shared = varint(block), own = varint(block), value = varint(block);
      check(shared <= key.size() && own <= block.size() && value <= block.size() - own && shared + own <= max_key_bytes,
            block, "an entry is too long");
      key.resize(shared), key += block.substr(0, own);
      f(key, block.substr(own, value));
      block.remove_prefix(own + value);
    }
  }

  std::string_view bytes_;
  std::string source_;
  std::uint64_t visited_ = 0;
};

class TfCheckpoint {
 public:
  struct Tensor {
    std::vector<std::int64_t> shape{};
    std::uint64_t type = 0, shard = 0, offset = 0, bytes = 0;
    std::uint32_t checksum = 0;
    bool sliced = false;
  };

  explicit TfCheckpoint(const std::string& prefix) : TfCheckpoint(prefix, read_file(prefix + ".index")) {}

  TfCheckpoint(const std::string& prefix, std::string_view index) : prefix_(prefix) {
    for (const auto& [name, value] : LevelTable(index, prefix + ".index").entries) {
      try {
        name.empty() ? read_header({value.data(), value.size()}) : read_entry(name, {value.data(), value.size()});
      } catch (const protozero::exception& error) {
        fail(prefix, ".index, byte ", value.data() - index.data(), ": the entry '", name,
             "' is damaged: ", error.what());
      }
    }
  }

  std::vector<float> floats(const std::string& name) const {
    const Tensor& tensor = tensors.at(name);
    require(tensor.type == 1 && !tensor.sliced, prefix_, ": '", name, "' is not one whole tensor of float32");
    const auto digits = [](std::uint64_t number) { return std::to_string(100000 + number).substr(1); };
    const InputFile file(message(prefix_, ".data-", digits(tensor.shard), "-of-", digits(shards_)));
    const std::string place = message(file.path().string(), ", byte ", tensor.offset, ": '", name, "'");
    require(tensor.offset <= file.size() && tensor.bytes <= file.size() - tensor.offset, place,
            " goes beyond the end; the file is truncated");
    double bytes = sizeof(float);
    for (const std::int64_t size : tensor.shape) bytes *= static_cast<double>(size);
    require(bytes == static_cast<double>(tensor.bytes), place, " has ", tensor.bytes,
            " bytes, which is not its shape's size");
    std::vector<float> values(tensor.bytes / sizeof(float));
    file.read(tensor.offset, std::as_writable_bytes(std::span(values)));
    require(masked(crc32c({reinterpret_cast<const char*>(values.data()), tensor.bytes})) == tensor.checksum, place,
            " has a wrong checksum; the file is damaged");
    return values;
  }

  std::map<std::string, Tensor> tensors;

 private:
  using Wire = protozero::pbf_wire_type;

  /// 0 if it is absent, as in any protocol buffer.
  static std::uint64_t number(protozero::pbf_reader fields, protozero::pbf_tag_type tag) {
    std::uint64_t value = 0;
    while (fields.next(tag, Wire::varint)) value = fields.get_uint64();
    return value;
  }

  void read_header(const protozero::pbf_reader& header) {
    shards_ = number(header, 1);
    require(number(header, 2) == 0, prefix_, " was written by a big-endian machine");
  }

  void read_entry(const std::string& name, protozero::pbf_reader entry) {
    Tensor tensor{{}, number(entry, 1), number(entry, 3), number(entry, 4), number(entry, 5)};
    for_each_part(entry, 2, [&](protozero::pbf_reader& shape) {
      for_each_part(shape.get_message(), 2, [&](protozero::pbf_reader& axis) {
        const std::uint64_t size = number(axis.get_message(), 1);
        require(size <= std::numeric_limits<std::int32_t>::max() && tensor.shape.size() < 16, prefix_, ".index: '",
                name, "' has more than 16 axes, or one of more than 2^31 elements");
        tensor.shape.push_back(static_cast<std::int64_t>(size));
      });
    });
    tensor.sliced = protozero::pbf_reader(entry).next(7);
    while (entry.next(6, Wire::fixed32)) tensor.checksum = entry.get_fixed32();
    tensors.emplace(name, std::move(tensor));
  }

  std::string prefix_;
  std::uint64_t shards_ = 1;
};

}  // namespace halfstep::detail
