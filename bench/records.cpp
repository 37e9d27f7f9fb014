// usage: records write FOLDER | records read FOLDER THREADS. For compare/data.py.
// Writes BERT's inputs as shards in each compression, or times the opening and parsing of the plain ones.
#include <halfstep/io/data_file.hpp>
#include <halfstep/io/tfrecord.hpp>

#include <chrono>
#include <future>
#include <iostream>
#include <random>

namespace hs = halfstep;

namespace {

void write_shards(const std::filesystem::path& folder) {
  std::mt19937 random(1);
  const auto write = [&](const std::string& name, int count, hs::Compression compression) {
    hs::TfRecordWriter writer(folder / name, {.compression = compression});
    std::int64_t sum = 0;
    for (int i = 0; i < count; ++i) {
      hs::TfExample::Integers ids(128), mask(128);
      for (std::size_t at = 0, length = 8 + random() % 120; at < length; ++at)
        sum += ids[at] = static_cast<std::int64_t>(random() % 30522), mask[at] = 1;
      writer.write({{{"input_ids", ids},
                     {"input_mask", mask},
                     {"segment_ids", hs::TfExample::Integers(128)},
                     {"label_ids", hs::TfExample::Integers{i % 2}}}});
    }
    writer.close();
    std::cout << name << ' ' << sum << '\n';
  };
  for (int shard = 0; shard < 8; ++shard) write("plain-" + std::to_string(shard), 100'000, hs::Compression::none);
  write("GZIP", 10'000, hs::Compression::gzip);
  write("ZLIB", 10'000, hs::Compression::zlib);
}

/// Each thread takes whole shards, as tf.data's interleave does.
void read_shards(const std::filesystem::path& folder, int threads) {
  const auto files = hs::detail::expand_paths({(folder / "plain-*").string()});
  const auto start = std::chrono::steady_clock::now();
  const auto read = [&](std::size_t first) {
    std::int64_t sum = 0;
    for (std::size_t i = first; i < files.size(); i += threads) {
      hs::TfRecords({files[i].string()}).for_each([&](hs::Index /*number*/, const hs::TfExample& example) {
        for (const std::int64_t id : example.integers("input_ids")) sum += id;
      });
    }
    return sum;
  };
  std::vector<std::future<std::int64_t>> sums(threads);
  for (int i = 0; i < threads; ++i) sums[i] = std::async(std::launch::async, read, i);
  std::int64_t sum = 0;
  for (auto& part : sums) sum += part.get();
  std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() << ' ' << sum << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string job = argc > 1 ? argv[1] : "";
  hs::detail::require((job == "write" && argc == 3) || (job == "read" && argc == 4 && std::stoi(argv[3]) > 0),
                      "usage: records write FOLDER | records read FOLDER THREADS");
  job == "write" ? write_shards(argv[2]) : read_shards(argv[2], std::stoi(argv[3]));
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
