#pragma once

#include <halfstep/io/record_shard.hpp>
#include <halfstep/io/tfrecord.hpp>

#include <cstdio>
#include <exception>
#include <optional>

namespace halfstep {

namespace detail {

struct RecordShards {
  explicit RecordShards(const std::vector<std::string>& paths) {
    const Spools spools;
    for (const auto& path : expand_paths(paths)) {
      shards.emplace_back(unpack_if_compressed({path, spools.data}, spools.data), spools);
      ends.push_back(size() + static_cast<Index>(shards.back().size()));
    }
  }

  Index size() const { return ends.empty() ? 0 : ends.back(); }

  /// An example's shard, and its number there.
  std::pair<const RecordShard*, std::size_t> locate(Index number) const {
    require(number >= 0 && number < size(), "TfRecords: there is no example ", number, " among ", size());
    const auto shard = std::upper_bound(ends.begin(), ends.end(), number) - ends.begin();
    return {&shards[shard], number - (shard > 0 ? ends[shard - 1] : 0)};
  }

  std::vector<RecordShard> shards;
  std::vector<Index> ends;
};

struct OpenRecordFile {
  explicit OpenRecordFile(const std::filesystem::path& path) : name(path.string()), file(path) {}

  std::string name;
  AtomicFile file;
  std::optional<Zlib> zlib;
  std::string pending;
  int exceptions_at_start = std::uncaught_exceptions();
};

}  // namespace detail

HALFSTEP_FILES_INLINE TfRecords::TfRecords(const std::vector<std::string>& paths)
    : state_(std::make_shared<const detail::RecordShards>(paths)) {}

HALFSTEP_FILES_INLINE Index TfRecords::size() const { return state_->size(); }

HALFSTEP_FILES_INLINE TfExample TfRecords::example(Index number) const {
  const auto [shard, own] = state_->locate(number);
  return shard->example(own);
}

HALFSTEP_FILES_INLINE std::vector<TfExample> TfRecords::batch(std::span<const Index> rows) const {
  std::vector<TfExample> examples;
  examples.reserve(rows.size());
  for (const Index row : rows) examples.push_back(example(row));
  return examples;
}

HALFSTEP_FILES_INLINE void TfRecords::for_each(const std::function<void(Index number, TfExample example)>& take) const {
  Index number = 0;
  for (const detail::RecordShard& shard : state_->shards)
    shard.for_each([&](std::size_t /*own*/, TfExample example) { take(number++, std::move(example)); });
}

HALFSTEP_FILES_INLINE std::string TfRecords::place(Index number) const {
  const auto [shard, own] = state_->locate(number);
  return shard->place(own);
}

HALFSTEP_FILES_INLINE TfRecordWriter::TfRecordWriter(const std::filesystem::path& file,
                                                     const TfRecordWriterOptions& options)
    : open_(std::make_unique<detail::OpenRecordFile>(file)) {
  using Job = detail::Zlib::Job;
  if (options.compression != Compression::none)
    open_->zlib.emplace(options.compression == Compression::gzip ? Job::pack_gzip : Job::pack_zlib);
}

HALFSTEP_FILES_INLINE TfRecordWriter::~TfRecordWriter() {
  if (!open_) return;
  if (std::uncaught_exceptions() > open_->exceptions_at_start) {
    // A part of the records would pass for all of them.
    std::fprintf(stderr, "halfstep: %s was not written, because an exception ended its TfRecordWriter\n",
                 open_->name.c_str());
    return;
  }
  try {
    close();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "halfstep: a TfRecordWriter has lost its records: %s\n", error.what());
  }
}

HALFSTEP_FILES_INLINE void TfRecordWriter::write(const TfExample& example) {
  detail::require(open_ != nullptr, "TfRecordWriter: the file has been closed");
  const std::string data = detail::serialize(example);
  detail::require(data.size() <= detail::max_record_bytes, "TfRecordWriter: an example takes ", data.size(),
                  " bytes, more than the limit of ", detail::max_record_bytes >> 20, " MiB");
  detail::append_record(open_->pending, data);
  if (open_->pending.size() >= std::size_t{1} << 20) flush(false);
}

HALFSTEP_FILES_INLINE void TfRecordWriter::close() {
  detail::require(open_ != nullptr, "TfRecordWriter: the file has been closed");
  flush(true);
  std::exchange(open_, nullptr)->file.commit();
}

HALFSTEP_FILES_INLINE void TfRecordWriter::flush(bool last) try {
  std::string_view input = open_->pending;
  if (open_->zlib) {
    open_->zlib->run(input, last, [&](std::string_view bytes) { open_->file.write(bytes); });
  } else {
    open_->file.write(input);
  }
  open_->pending.clear();
} catch (...) {
  open_.reset();  // Part of a record may have been written.
  throw;
}

}  // namespace halfstep
