// The files in tests/data/tensorflow were written by TensorFlow.
#include <halfstep/io/record_shard.hpp>
#include <halfstep/io/tf_checkpoint.hpp>
#include <halfstep/io/tfrecord.hpp>
#include <support/files.hpp>
#include <support/reference.hpp>

#include <numeric>
#include <random>

namespace halfstep::test::tfrecord_cases {
namespace {

std::string by_tensorflow(const std::string& name) { return (data_path("tensorflow") / name).string(); }

std::vector<TfExample> mixed_examples() {
  TfExample::Integers counting(300);
  std::iota(counting.begin(), counting.end(), 0);
  return {{{{"bytes", TfExample::Bytes{"", {"\0\xFF", 2}, "é"}},
            {"floats", TfExample::Floats{0.5F, -1e30F}},
            {"integers", TfExample::Integers{0, -1, std::numeric_limits<std::int64_t>::max()}},
            {"none", TfExample::Integers{}}}},
          {{{"long", counting}}}};
}

std::vector<TfExample> all_of(const TfRecords& records) {
  std::vector<TfExample> examples;
  records.for_each([&](Index number, TfExample example) {
    CHECK(detail::serialize(example) == detail::serialize(records.example(number)));  // As bytes, for the sake of NaNs.
    examples.push_back(std::move(example));
  });
  return examples;
}

void write_all(const std::filesystem::path& file, const std::vector<TfExample>& examples, Compression compression) {
  TfRecordWriter writer(file, {.compression = compression});
  for (const TfExample& example : examples) writer.write(example);
  CHECK_FALSE(std::filesystem::exists(file));
  writer.close();
  CHECK_ERROR(writer.write({}), "closed");
}

}  // namespace

TEST_CASE("CRC-32C has its standard check value, also in parts") {
  CHECK(detail::crc32c("123456789") == 0xE3069283);
  CHECK(detail::crc32c("56789", detail::crc32c("1234")) == 0xE3069283);
}

TEST_CASE("TensorFlow's records are read, plain or compressed, and we write the same bytes") {
  for (const char* name : {"mixed.tfrecord", "mixed.tfrecord.gz", "mixed.tfrecord.zz"})
    CHECK(all_of(TfRecords({by_tensorflow(name)})) == mixed_examples());
  const TemporaryFolder folder;
  write_all(folder / "plain", mixed_examples(), Compression::none);
  CHECK(read_file(folder / "plain") == read_file(by_tensorflow("mixed.tfrecord")));
  const TfExample example = mixed_examples()[0];
  CHECK_ERROR(example.floats("integers"), "\"integers\" holds integers, not floats");
  CHECK_ERROR(example.bytes("text"), "no feature \"text\"", "\"floats\"");
}

TEST_CASE("shards are found by folder or pattern, in byte order, and may be empty or larger than the memory for them") {
  const TemporaryFolder folder;
  std::mt19937 random(1);
  std::vector<TfExample> large(5);
  for (TfExample& example : large)
    example.features["x"] = TfExample::Bytes{std::string(4'000'000 + random() % 999, 'x')};
  write_all(folder / "b", large, Compression::gzip);
  write_all(folder / "a", mixed_examples(), Compression::zlib);
  write_all(folder / "c", {}, Compression::none);
  write_all(folder / "d", {TfExample{}}, Compression::none);
  write_file(folder / "_SUCCESS", "ok"), write_file(folder / ".hidden", "no");
  std::vector<TfExample> expected = mixed_examples();
  expected.insert(expected.end(), large.begin(), large.end());
  expected.emplace_back();
  const TfRecords records({folder.path().string()});
  CHECK(all_of(records) == expected);
  CHECK(records.place(3).ends_with("of the unpacked data)"));
  CHECK(TfRecords({(folder / "[ad]").string()}).size() == 3);
  CHECK_ERROR(records.example(8), "no example 8");
  CHECK_ERROR(TfRecords({(folder / "train-*").string()}), "train-* matches no file");
  // It stays on disk, since the first shard has used up the memory.
  const TfRecords on_disk({(folder / "b").string(), (folder / "d").string()});
  write_file(folder / "d", "");
  CHECK_ERROR(on_disk.example(5), "has changed while in use");
}

TEST_CASE("records that are cut or changed anywhere are an error with the file and the offset") {
  const TemporaryFolder folder;
  for (const char* name : {"mixed.tfrecord", "mixed.tfrecord.gz"}) {
    const std::string good = read_file(by_tensorflow(name));
    const std::size_t first_end = detail::number_at<std::uint64_t>(good, 0) + 16;
    // A gzip header's time and system are not checked.
    for (std::size_t at = detail::is_gzip(good) ? 10 : 1; at < good.size(); at += 3) {
      CAPTURE(at);
      std::string changed = good;
      changed[at] = static_cast<char>(changed[at] ^ 1);
      for (const std::string& bad : {changed, at == first_end ? changed : good.substr(0, at)}) {
        write_file(folder / "bad", bad);
        CHECK_ERROR(TfRecords({(folder / "bad").string()}), "bad", "byte ");
      }
    }
  }
}

TEST_CASE("numbers may come unpacked, and what is no Example is refused") {
  using namespace std::string_view_literals;
  const auto unpacked = "\x0A\x0D\x0A\x0B\x0A\x01n\x12\x06\x1A\x04\x08\x01\x08\x02"sv;
  CHECK(detail::parse_tf_example(unpacked).integers("n") == TfExample::Integers{1, 2});
  CHECK_ERROR(detail::parse_tf_example(unpacked.substr(0, 9)), "not a tf.train.Example");
}

TEST_CASE("a checkpoint that is cut or changed is an error with the offset") {
  const TemporaryFolder folder;
  const std::string index = read_file(by_tensorflow("bert_model.ckpt.index")), prefix = (folder / "c").string();
  std::string data = read_file(by_tensorflow("bert_model.ckpt.data-00000-of-00001")), changed = index;
  changed[100] = static_cast<char>(changed[100] ^ 1);
  CHECK_ERROR(detail::TfCheckpoint(prefix, changed), "c.index, byte 0", "checksum");
  CHECK_ERROR(detail::TfCheckpoint(prefix, index.substr(0, 100)), "c.index is truncated at byte 100");
  const detail::TfCheckpoint checkpoint(prefix, index);
  const std::size_t at = checkpoint.tensors.at("output_bias").offset;
  data[at] = static_cast<char>(data[at] ^ 1);
  write_file(prefix + ".data-00000-of-00001", data);
  CHECK_ERROR(checkpoint.floats("output_bias"), "byte " + std::to_string(at), "wrong checksum");
  CHECK_ERROR(checkpoint.floats("global_step"), "float32");
  write_file(prefix + ".data-00000-of-00001", data.substr(0, at + 1));
  CHECK_ERROR(checkpoint.floats("output_bias"), "truncated");
}

TEST_CASE("other projects' records have their published counts and sums" * doctest::skip(!shared_data())) {
  const auto count_and_sum = [](const char* file, const char* feature) {
    const TfRecords records({(*shared_data() / "tfrecord" / file).string()});
    std::int64_t sum = 0;
    for (const TfExample& example : all_of(records))
      sum = std::accumulate(example.integers(feature).begin(), example.integers(feature).end(), sum);
    return std::vector{records.size(), sum};
  };
  using Pair = std::vector<std::int64_t>;
  CHECK(count_and_sum("cifar10_train.tfrecord", "label") == Pair{128, 622});
  CHECK(count_and_sum("tapas_classification_examples.tfrecords", "input_ids") == Pair{10, 15'006'617});
  CHECK(count_and_sum("tapas_classification_examples.tfrecords", "input_mask") == Pair{10, 2660});
  CHECK(count_and_sum("deepconsensus_eval.tfrecord.gz", "ccs_base_quality_scores") == Pair{65, 64'560});
}

TEST_CASE("a writer that goes out of scope keeps its records, unless an exception has cut them short") {
  const TemporaryFolder folder;
  const std::vector<TfExample> examples = mixed_examples();
  {
    TfRecordWriter writer(folder / "records", {.compression = Compression::gzip});
    for (const TfExample& example : examples) writer.write(example);
  }
  const auto fail_halfway = [&] {
    TfRecordWriter writer(folder / "records");
    writer.write(examples[0]);
    detail::fail("halfway");
  };
  CHECK_ERROR(fail_halfway(), "halfway");
  CHECK(TfRecords({(folder / "records").string()}).size() == std::ssize(examples));
  CHECK(detail::names_in(folder.path()).size() == 1);
}

}  // namespace halfstep::test::tfrecord_cases
