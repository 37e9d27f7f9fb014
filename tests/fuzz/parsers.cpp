// A libFuzzer target for each parser, chosen by HALFSTEP_FUZZ. Any input may be refused, but only with our own Error.
#include <halfstep/io/safetensors.hpp>
#include <halfstep/io/table.hpp>
#include <halfstep/io/tf_checkpoint.hpp>
#include <halfstep/io/tfrecord.hpp>
#include <halfstep/text/tokenizer.hpp>

#include <fstream>

namespace hs = halfstep;
using namespace halfstep::detail;

namespace {

/// In the working folder, which tests/fuzz/run.sh makes for each run.
std::string saved(std::string_view bytes, const char* name = "input") {
  std::ofstream(name, std::ios::binary).write(bytes.data(), std::ssize(bytes));
  return name;
}

void insist(bool condition) {
  if (!condition) std::abort();
}

/// A table that has been accepted gives each of its rows, the same both ways and in UTF-8.
void table(std::string_view bytes) {
  hs::TableOptions options{.expected_columns = {"text", "label"}};
  if (bytes.size() % 2 == 1) options.on_faulty_row = [](std::string_view /*fault*/) {};
  if (bytes.size() % 5 == 1) options.quotes = bytes.size() % 3 == 1;
  if (bytes.size() % 7 == 1) options.delimiter = '\t', options.encoding = "UTF-8";
  const auto read = hs::Table::read(saved(bytes), options);
  try {
    read.for_each_row([&](std::size_t number, const hs::Table::Row& row) {
      insist(row == read.row(number) && row.size() == read.column_names().size());
      for (const auto& value : row) insist(find_invalid_utf8(value.value_or("")) == std::string::npos);
    });
  } catch (const hs::Error&) {
    std::abort();
  }
}

/// Also without the framing, whose checksums a fuzzer hardly gets past.
void tfrecord(std::string_view bytes) {
  try {
    hs::TfRecords({saved(bytes)}).for_each([](hs::Index /*number*/, const hs::TfExample& /*example*/) {});
  } catch (const hs::Error&) {
    const std::string written = serialize(parse_tf_example(bytes.substr(std::min(bytes.size(), record_header_bytes))));
    insist(serialize(parse_tf_example(written)) == written);
  }
}

/// For the same reason, the input is also made the one block of a table.
void checkpoint(std::string_view bytes) {
  try {
    const TfCheckpoint as_it_is("input", bytes);
  } catch (const hs::Error&) {
    std::string file;
    const auto add_block = [&](std::string block) {
      std::string handle;
      protozero::add_varint_to_buffer(&handle, file.size()), protozero::add_varint_to_buffer(&handle, block.size());
      const std::uint32_t checksum = masked(crc32c(block += '\0'));
      file.append(block).append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
      return handle;
    };
    const std::string no_restarts(4, '\0'), data = add_block(std::string(bytes) + no_restarts);
    std::string footer =
        std::string(2, '\0') + add_block(std::string{0, 0, static_cast<char>(data.size())} + data + no_restarts);
    footer.resize(40);
    saved(bytes, "input.data-00000-of-00001");
    const TfCheckpoint framed("input", file + footer + "\x57\xFB\x80\x8B\x24\x75\x47\xDB");
    for (const auto& entry : framed.tensors) framed.floats(entry.first);
  }
}

void safetensors(std::string_view bytes) {
  const TensorArchive archive(saved(bytes));
  for (const std::string& name : archive.names()) {
    float values[3];
    archive.read(name, 1, std::span<float>(values));
  }
}

void tokenizer(std::string_view bytes) {
  saved(bytes, "tokenizer.json");
  hs::Tokenizer::load(".").encode_pair("A café's 12 [SEP] 中文 ﬁ", " x\n<s>",
                                       {.max_length = 16, .offsets = hs::OffsetUnit::bytes});
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) try {  // NOLINT: libFuzzer's name
  static const std::map<std::string, void (*)(std::string_view)> parsers{{"table", table},
                                                                         {"tfrecord", tfrecord},
                                                                         {"checkpoint", checkpoint},
                                                                         {"safetensors", safetensors},
                                                                         {"tokenizer", tokenizer}};
  const char* name = std::getenv("HALFSTEP_FUZZ");
  parsers.at(name != nullptr ? name : "")({data, size});
  return 0;
} catch (const hs::Error&) {
  return 0;
}
