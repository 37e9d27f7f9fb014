// A libFuzzer target for each parser, chosen by HALFSTEP_FUZZ. Any input may be refused, but only with our own Error.
#include <halfstep/io/checkpoint_files.hpp>
#include <halfstep/io/record_shard.hpp>
#include <halfstep/io/safetensors.hpp>
#include <halfstep/io/table.hpp>
#include <halfstep/io/tf_checkpoint.hpp>
#include <halfstep/io/tfrecord.hpp>
#include <halfstep/models/conv_net/transformers_image_config.hpp>
#include <halfstep/models/vit/config_json.hpp>
#include <halfstep/tasks/tags/tag_source.hpp>
#include <halfstep/text/tokenizer.hpp>
#include <halfstep/vision/decode.hpp>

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
  if (bytes.size() % 7 == 1) options.delimiter = '\t', options.encoding = "UTF-8|WINDOWS-1252";
  if (bytes.size() % 11 == 1) options.columns = {"label", "text"};
  const auto read = hs::Table::read(saved(bytes), options);
  try {
    read.for_each([&](hs::Index number, const hs::Table::Row& row) {
      insist(row == read.row(number) && row.size() == read.column_names().size());
      for (const auto& value : row) insist(find_invalid_utf8(value.value_or("")) == std::string::npos);
    });
  } catch (const hs::Error&) {
    std::abort();
  }
}

/// CoNLL, or a table of sentences. Each word that is accepted is UTF-8, and has its tag.
void sentences(std::string_view bytes) {
  hs::TokenTaggingOptions options{
      .class_names = {"O", "B-x"}, .skip_faulty = bytes.size() % 2 == 1, .log = [](std::string_view /*line*/) {}};
  if (bytes.size() % 5 == 1) options.token_column = "2";
  const bool labelled = bytes.size() % 3 != 0;
  const tasks::tag_task::TagSource source({saved(bytes)}, options, labelled);
  for (hs::Index number = 0; number < source.size(); ++number) {
    const tasks::tag_task::Sentence sentence = source[number];
    insist(sentence.tags.size() == (labelled ? sentence.words.size() : 0));
    for (hs::Index word = 0; word < std::ssize(sentence.words); ++word)
      insist(find_invalid_utf8(sentence.text_of(word, word + 1)) == std::string::npos);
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

/// An image within the limit may take longer to decode than the fuzzer waits, so only small ones are resized.
void image(std::string_view bytes) {
  const hs::Image decoded = hs::decode_image(bytes);
  insist(std::ssize(decoded.rgb) == 3 * decoded.height * decoded.width);
  if (decoded.rgb.size() > 1 << 20) return;
  const hs::ImagePreprocessing input{.size = 9};
  insist(input.centre_view(decoded).rgb.size() == input.random_view(decoded, bytes.size(), 0, 0).rgb.size());
}

/// A config.json of timm's, or one of `transformers` with its preprocessor's keys in the same object.
void image_config(std::string_view bytes) {
  const Json json = parse_json(bytes, "input");
  const JsonView file(json, "input");
  if (vit_architecture(file)) {
    hs::VitConfig vit = read_vit_settings(file);
    read_vit_preprocessing(file, vit);
    vit_json(vit, vit.labels);
    return;
  }
  const hs::ImageConfig config = file["architecture"] ? read_timm_config(file) : read_transformers_config(file, file);
  plan_of(config).from_timm ? timm_json(config, config.labels) : transformers_json(config, config.labels);
}

void run_state(std::string_view bytes) {
  saved(bytes, state_file), saved(bytes, checksums_file), saved({"\2\0\0\0\0\0\0\0{}", 10}, tensors_file);
  try {
    verify_checkpoint(".");
  } catch (const hs::Error&) {
    read_checkpoint(".");
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) try {  // NOLINT: libFuzzer's name
  static const std::map<std::string, void (*)(std::string_view)> parsers{
      {"table", table},         {"tfrecord", tfrecord}, {"checkpoint", checkpoint},     {"safetensors", safetensors},
      {"tokenizer", tokenizer}, {"image", image},       {"image_config", image_config}, {"run_state", run_state},
      {"sentences", sentences}};
  const char* name = std::getenv("HALFSTEP_FUZZ");
  parsers.at(name != nullptr ? name : "")({data, size});
  return 0;
} catch (const hs::Error&) {
  return 0;
}
