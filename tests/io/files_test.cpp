#include <doctest/doctest.h>
#include <halfstep/io/file.hpp>
#include <halfstep/io/json.hpp>
#include <halfstep/io/safetensors.hpp>
#include <support/files.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <span>
#include <string>
#include <vector>

namespace {

namespace detail = halfstep::detail;
namespace fs = std::filesystem;
using detail::TensorArchive;
using halfstep::test::read_file;
using halfstep::test::TemporaryFolder;
using halfstep::test::write_file;

template <class T>
std::string raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string safetensors(const std::string& header, const std::string& data) {
  return raw<std::uint64_t>({header.size()}) + header + data;
}

std::string one_float(const std::string& name, float value) {
  return safetensors("{\"" + name + R"(":{"dtype":"F32","shape":[],"data_offsets":[0,4]}})", raw<float>({value}));
}

template <class T = float>
std::vector<T> values(const TensorArchive& archive, const char* name, std::size_t count, std::int64_t first = 0) {
  std::vector<T> result(count);
  archive.read(name, first, std::span(result));
  return result;
}

detail::TensorToWrite tensor(const char* name, const char* dtype, std::int64_t size, const std::string& data) {
  return {name, {size}, dtype, [data](const auto& write) { write(std::as_bytes(std::span(data))); }};
}

std::ptrdiff_t count_files(const fs::path& folder) { return std::distance(fs::directory_iterator(folder), {}); }

TEST_CASE("file errors give the path and the system's reason") {
  const TemporaryFolder folder;
  CHECK_ERROR(detail::read_file(folder / "absent"), "absent", "No such file");
  CHECK_ERROR(detail::read_file(folder.path()), folder.path().string(), "directory");
  CHECK_ERROR(detail::write_file(folder / "absent/file", "x"), "absent/file", "No such file");
  fs::create_directory(folder / "taken");
  CHECK_ERROR(detail::write_file(folder / "taken", "x"), "taken", "directory");
  CHECK(count_files(folder.path()) == 1);
}

TEST_CASE("writing over a link leaves its target alone, as the hub cache needs") {
  const TemporaryFolder folder;
  write_file(folder / "blob", "old");
  fs::create_symlink("blob", folder / "link");
  const std::string contents(200'000, 'x');
  detail::write_file(folder / "link", contents);
  CHECK(detail::read_file(folder / "link") == contents);
  CHECK(read_file(folder / "blob") == "old");
}

TEST_CASE("JSON errors give the source and the place") {
  CHECK(detail::parse_json("\xEF\xBB\xBF{\"a\": 1}", "x")["a"].get<int>() == 1);
  CHECK(detail::parse_json("\"\\\"" + std::string(500, '[') + "\"", "x").is_string());
  CHECK_ERROR(detail::parse_json("{\"a\": ?}", "config.json"), "config.json, byte 7");
  CHECK_ERROR(detail::parse_json("[1e999]", "config.json"), "config.json", "overflow");
  CHECK_ERROR(detail::parse_json(std::string("{}\0{}", 5), "config.json"), "config.json, byte 3");
  CHECK_ERROR(detail::parse_json(std::string(100'000, '['), "config.json"), "config.json, byte 129", "nested");
}

TEST_CASE("tensors need not be aligned") {
  const TemporaryFolder folder;
  const std::string header = R"({"ab":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}})";
  REQUIRE(header.size() == 55);
  write_file(folder / "model.safetensors", safetensors(header, raw<float>({1.5F, -2})));
  const TensorArchive archive(folder.path());
  CHECK(values(archive, "ab", 2) == std::vector<float>{1.5F, -2});
  CHECK(values<double>(archive, "ab", 1, 1) == std::vector<double>{-2});
  CHECK_ERROR(values(archive, "ab", 2, 1), "tensor ab has 2 elements");
  CHECK_ERROR(values(archive, "ab", 1, -1), "tensor ab has 2 elements");
  CHECK_ERROR(archive.shape("cd"), "model.safetensors", "no tensor named cd");
}

TEST_CASE("one file may mix types") {
  const TemporaryFolder folder;
  const std::string header = R"({"__metadata__": {"format": "pt"},
      "half": {"dtype": "F16", "shape": [1, 1], "data_offsets": [3, 5]},
      "brain": {"dtype": "BF16", "shape": [1], "data_offsets": [1, 3]},
      "double": {"dtype": "F64", "shape": [], "data_offsets": [5, 13]},
      "empty": {"dtype": "I64", "shape": [0, 7], "data_offsets": [5, 5]},
      "flag": {"dtype": "BOOL", "shape": [1], "data_offsets": [0, 1]}})";
  write_file(folder / "x", safetensors(header, "\x01" + raw<std::uint16_t>({0x3F80, 0x3F80}) + raw<double>({0.1})));
  const TensorArchive archive(folder / "x");
  CHECK(archive.names() == std::vector<std::string>{"brain", "double", "empty", "flag", "half"});
  CHECK(archive.shape("half") == std::vector<std::int64_t>{1, 1});
  CHECK(values(archive, "brain", 1)[0] == 1.0F);
  CHECK(values(archive, "half", 1)[0] == 1.875F);
  CHECK(values(archive, "double", 1)[0] == 0.1F);
  CHECK(values<double>(archive, "double", 1)[0] == 0.1);
  CHECK_ERROR(values(archive, "flag", 1), "flag", "BOOL");
}

TEST_CASE("shards are checked against their index") {
  const TemporaryFolder folder;
  const auto index = folder / "model.safetensors.index.json";
  write_file(index, R"({"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}})");
  write_file(folder / "one.safetensors", one_float("a", 1));
  CHECK_ERROR(TensorArchive(folder.path()), "two.safetensors", "missing");
  write_file(folder / "two.safetensors", one_float("c", 2));
  CHECK_ERROR(TensorArchive(folder.path()), "tensor b", "two.safetensors");
  write_file(folder / "two.safetensors", one_float("b", 2));
  CHECK(values(TensorArchive(folder.path()), "a", 1)[0] == 1);
  CHECK(values(TensorArchive(folder.path()), "b", 1)[0] == 2);
  write_file(index, R"({"weight_map": {"a": "../one.safetensors"}})");
  CHECK_ERROR(TensorArchive(folder.path()), "../one.safetensors", "beside the index");
}

TEST_CASE("a damaged weights file is refused when it is opened") {
  const TemporaryFolder folder;
  const auto open = [&](const std::string& contents) {
    write_file(folder / "w.safetensors", contents);
    return TensorArchive(folder / "w.safetensors");
  };
  const std::string whole = one_float("a", 1);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    CHECK_ERROR(open(whole.substr(0, size)), "w.safetensors is truncated");
  }
  CHECK_ERROR(open(whole + "xy"), "2 bytes after its last tensor");
  CHECK_ERROR(open("<html>Not found</html>"), "not a safetensors file");
  CHECK_ERROR(open("version of a pointer"), "git lfs pull");
  CHECK_ERROR(open(safetensors("[]", "")), "w.safetensors", "expected an object");

  const auto with = [&](const std::string& dtype, const std::string& shape, const std::string& offsets) {
    return open(safetensors(R"({"a":{"dtype":"U8","shape":[4],"data_offsets":[0,4]},"b":{"dtype":")" + dtype +
                                R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}}",
                            "12345678"));
  };
  CHECK(with("F32", "[1]", "[4,8]").contains("b"));
  CHECK_ERROR(with("F33", "[1]", "[4,8]"), "at b", "F33");
  CHECK_ERROR(with("F32", "[2]", "[4,8]"), "at b", "takes 8 bytes", "span 4");
  CHECK_ERROR(with("F32", "[-1]", "[4,8]"), "at b.shape[0]", "-1");
  CHECK_ERROR(with("F32", "[4611686018427387905]", "[4,8]"), "at b", "overflows");
  CHECK_ERROR(with("F32", "[1]", "[8,4]"), "span -4");
  CHECK_ERROR(with("F32", "[1]", "[4]"), "a start and an end");
  CHECK_ERROR(with("F32", "[1]", "[2,6]"), "tensor b overlaps");
  CHECK_ERROR(with("F16", "[1]", "[6,8]"), "gap before tensor b");
}

TEST_CASE("a folder without safetensors says what it needs") {
  const TemporaryFolder folder;
  CHECK_ERROR(TensorArchive(folder.path()), folder.path().string(), "model.safetensors");
  write_file(folder / "pytorch_model.bin", "");
  CHECK_ERROR(TensorArchive(folder.path()), "pytorch_model.bin", "python -c", "save_pretrained", "AutoTokenizer");
  write_file(folder / "config.json", R"({"model_type": "resnet", "num_channels": 3})");
  CHECK_ERROR(TensorArchive(folder.path()), "AutoImageProcessor");
  write_file(folder / "config.json", R"({"architecture": "resnet18"})");
  CHECK_ERROR(TensorArchive(folder.path()), "torch.load", "save_file");
}

TEST_CASE("safetensors are written aligned, with the metadata that transformers needs") {
  const TemporaryFolder folder;
  detail::write_safetensors(folder / "x", {tensor("a", "F16", 1, "hh"), tensor("b", "F32", 1, "ffff")});
  const std::string header = R"({"__metadata__":{"format":"pt"},"a":{"data_offsets":[4,6],"dtype":"F16","shape":[1]},)"
                             R"("b":{"data_offsets":[0,4],"dtype":"F32","shape":[1]}}      )";
  CHECK(header.size() % 8 == 0);
  CHECK(read_file(folder / "x") == safetensors(header, "ffffhh"));
}

TEST_CASE("a long tensor is converted from any element on") {
  const TemporaryFolder folder;
  std::vector<float> stored(100'000);
  for (std::size_t i = 0; i < stored.size(); ++i) stored[i] = static_cast<float>(i);
  detail::write_safetensors(folder / "x", {tensor("a", "F32", 100'000, raw(stored))});
  CHECK(values<double>(TensorArchive(folder / "x"), "a", 99'990, 7) ==
        std::vector<double>(stored.begin() + 7, stored.end() - 3));
}

TEST_CASE("a failed write leaves the old weights and nothing else") {
  const TemporaryFolder folder;
  write_file(folder / "x", "old");
  const auto good = tensor("a", "F32", 1, "ffff");
  CHECK_ERROR(detail::write_safetensors(folder / "x", {good, tensor("b", "F32", 2, "ffff")}), "tensor b", "needs 8");
  CHECK_ERROR(detail::write_safetensors(folder / "x", {good, good}), "tensor a", "already taken");
  CHECK(read_file(folder / "x") == "old");
  CHECK(count_files(folder.path()) == 1);
}

TEST_CASE("a file never takes the number of a closed standard stream") {
  const TemporaryFolder folder;
  const int kept = ::dup(STDIN_FILENO);
  ::close(STDIN_FILENO);
  CHECK(detail::Descriptor(folder / "file", O_WRONLY | O_CREAT).get() > STDERR_FILENO);
  ::dup2(kept, STDIN_FILENO);
  ::close(kept);
}

TEST_CASE("a replaced file keeps its permissions") {
  const TemporaryFolder folder;
  write_file(folder / "file", "old");
  fs::permissions(folder / "file", fs::perms{0640});
  detail::write_file(folder / "file", "new");
  CHECK(fs::status(folder / "file").permissions() == fs::perms{0640});
}

}  // namespace
