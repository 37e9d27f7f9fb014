#pragma once

#include <halfstep/tasks/buffered_file.hpp>

namespace halfstep::detail::tasks {

/// A matrix of floats in version 1.0 of NumPy's format, written a row at a time.
class NpyFile {
 public:
  NpyFile(const std::filesystem::path& path, Index rows, Index width) : file_(path) {
    constexpr Index before_header = 10;
    std::string header = message("{'descr': '<f4', 'fortran_order': False, 'shape': (", rows, ", ", width, "), }");
    header.resize(round_up(before_header + std::ssize(header) + 1, 64) - before_header, ' ');
    header.back() = '\n';
    file_.write("\x93NUMPY");
    file_.write(std::string{1, 0, static_cast<char>(header.size()), 0});
    file_.write(header);
  }

  void add(std::span<const float> row) { file_.write({reinterpret_cast<const char*>(row.data()), row.size_bytes()}); }
  void commit() { file_.commit(); }

 private:
  BufferedFile file_;
};

}  // namespace halfstep::detail::tasks
