// A program of its own, since it links Apache Arrow. tests/reference/make_tables.py has written the files.
#include <doctest/doctest.h>
#include <halfstep/io/table.hpp>
#include <support/files.hpp>

namespace {

using halfstep::Table;
using Strings = std::vector<std::string>;
namespace test = halfstep::test;

const std::filesystem::path tables = "tests/data/tables";

TEST_CASE("Parquet has the values of the CSV that pandas and datasets write for the same table") {
  for (const std::string writer : {"pandas", "datasets"}) {
    const Table csv = Table::read(tables / ("texts." + writer + ".csv"));
    const Table parquet = Table::read(tables / ("texts." + writer + ".parquet"));
    REQUIRE(parquet.size() == 12);
    for (const std::string& name : csv.column_names()) CHECK(parquet.column(name) == csv.column(name));
    CHECK(parquet.row(7)[parquet.column_index("text")] == "007");
    CHECK(parquet.place(7).ends_with("parquet, row 8"));
  }
}

TEST_CASE("each type of Parquet becomes its text, a list JSON, a struct columns, and a null an empty text") {
  const Table table = Table::read(tables / "types.parquet");
  const std::pair<const char*, std::string> values[] = {{"large", "é"},
                                                        {"view", "a text of more than twelve bytes"},
                                                        {"category", "b"},
                                                        {"small", "-8"},
                                                        {"huge", "18446744073709551615"},
                                                        {"single", "0.1"},
                                                        {"whole", "100000.0"},
                                                        {"nan", ""},
                                                        {"flag", "true"},
                                                        {"day", "2020-02-29"},
                                                        {"price", "1.50"},
                                                        {"bytes", {'\xFF', '\0'}},
                                                        {"words", R"(["a\"",null])"},
                                                        {"pairs", "[[1,2],[3,4]]"},
                                                        {"spans", R"([{"at":1,"in":["x"]}])"},
                                                        {"outer.inner.n", "3"}};
  CHECK(table.column_names().size() == std::size(values));
  for (const auto& entry : values) {
    const std::string name = entry.first;
    CAPTURE(name);
    CHECK(table.column(name) == Strings{entry.second, ""});
    CHECK(table.holds_bytes(table.column_index(name)) == (name == "bytes"));
    CHECK(table.holds_lists(table.column_index(name)) == entry.second.starts_with('['));
  }
}

TEST_CASE("a ClassLabel's names are found, also in a list") {
  for (const char* name : {"texts.datasets.parquet", "lists.parquet"}) {
    const Table table = Table::read(tables / name);
    CHECK(table.class_names(0).empty());
    CHECK(table.class_names(1) == Strings{"good", "bad", "fair"});
  }
}

TEST_CASE("faults in Parquet are named") {
  CHECK_ERROR(Table::read(tables / "invalid.parquet"), "invalid.parquet, row 2", "\"text\" is not UTF-8");
  const Table rest = Table::read(tables / "invalid.parquet", {.on_faulty_row = [](std::string_view /*fault*/) {}});
  CHECK(rest.column("text") == Strings{"fine", "fine too"});
  CHECK(rest.place(1).ends_with("row 3"));

  const test::TemporaryFolder folder;
  std::string bytes = test::read_file(tables / "invalid.parquet");
  test::write_file(folder / "cut", bytes.substr(0, bytes.size() - 1));
  CHECK_ERROR(Table::read(folder / "cut"), "cut: cannot read this Parquet", "footer");
  test::write_file(folder / "changed", bytes.replace(bytes.find("fine"), 4, "wine"));
  CHECK_ERROR(Table::read(folder / "changed"), "changed: cannot read this Parquet", "checksum");
}

TEST_CASE("Parquet with any one byte changed is read or refused") {
  const test::TemporaryFolder folder;
  const std::string bytes = test::read_file(tables / "lists.parquet");
  int refused = 0;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] = static_cast<char>(~changed[at]);
    test::write_file(folder / "changed", changed);
    try {
      const Table table = Table::read(folder / "changed");
      table.for_each([&](halfstep::Index, const Table::Row& row) { CHECK(row.size() == table.column_names().size()); });
    } catch (const halfstep::Error&) {
      ++refused;
    }
  }
  CHECK(refused > 0);
}

}  // namespace
