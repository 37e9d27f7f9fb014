#pragma once

#include <doctest/doctest.h>
#include <halfstep/tensor/error.hpp>
#include <support/function_ref.hpp>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>

namespace halfstep::test {

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string name = (std::filesystem::temp_directory_path() / "halfstep-XXXXXX").string();
    REQUIRE(mkdtemp(name.data()) != nullptr);
    path_ = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

inline void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  REQUIRE(file.write(bytes.data(), static_cast<std::streamsize>(bytes.size())).good());
}

inline std::string read_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  REQUIRE_MESSAGE(file.good(), path.string());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

/// The folder of public data sets, which are not part of the project.
inline std::optional<std::filesystem::path> shared_data() {
  const char* folder = std::getenv("HALFSTEP_SHARED_DATA");
  if (folder == nullptr || !std::filesystem::is_directory(folder)) return std::nullopt;
  return folder;
}

inline void check_error(const std::string& expression, FunctionRef<void()> action,
                        std::initializer_list<std::string_view> parts) {
  INFO(expression);
  try {
    action();
    FAIL_CHECK("no error was thrown");
  } catch (const Error& error) {
    const std::string text = error.what();
    for (const auto part : parts) CHECK_MESSAGE(text.find(part) != std::string::npos, text, " | lacks: ", part);
  }
}

}  // namespace halfstep::test

/// The expression must throw a halfstep::Error whose message holds each of the given strings.
#define CHECK_ERROR(expression, ...) \
  halfstep::test::check_error(#expression, [&] { static_cast<void>(expression); }, {__VA_ARGS__})
