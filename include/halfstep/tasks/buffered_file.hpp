#pragma once

#include <halfstep/io/file.hpp>

namespace halfstep::detail::tasks {

/// A file that is written in many small pieces.
class BufferedFile {
 public:
  explicit BufferedFile(const std::filesystem::path& path) : file_(path) {}

  void write(std::string_view text) {
    waiting_ += text;
    if (waiting_.size() < std::size_t{1} << 16) return;
    file_.write(waiting_);
    waiting_.clear();
  }

  void commit() {
    file_.write(waiting_);
    file_.commit();
  }

 private:
  AtomicFile file_;
  std::string waiting_;
};

}  // namespace halfstep::detail::tasks
