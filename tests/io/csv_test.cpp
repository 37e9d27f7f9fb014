#include <doctest/doctest.h>
#include <halfstep/io/csv.hpp>
#include <support/files.hpp>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace {

using halfstep::Table;
using Strings = std::vector<std::string>;
using namespace std::string_view_literals;

Table parse(std::string_view text) {
  const halfstep::test::TemporaryFolder folder;
  halfstep::test::write_file(folder / "data.csv", text);
  return Table::read_csv(folder / "data.csv");
}

TEST_CASE("P30: a quoted field keeps its commas, quotes and line breaks, and null is text") {
  const Table table = parse("text,label\n\"a, \"\"b\"\"\nc\",0\nnull,NA\n,007\n");
  CHECK(table.column("text") == Strings{"a, \"b\"\nc", "null", ""});
  CHECK(table.column("label") == Strings{"0", "NA", "007"});
  CHECK(table.place(0).ends_with("data.csv, line 2"));
  CHECK(table.place(1).ends_with("data.csv, line 4"));
  CHECK_ERROR(table.place(3), "data.csv", "3 rows");
}

TEST_CASE("P30: a record that cannot be read is an error with its file and line") {
  CHECK_ERROR(parse("a,b\n\"1\r\n\",2\n1,2,3\n"), "data.csv, line 4", "3 fields", "has 2");
  CHECK_ERROR(parse("a,b\r1,2\r3\r"), "data.csv, line 3", "1 field,");
  CHECK_ERROR(parse("a,b\n1,2\n\"3,4\n5,6\n"), "data.csv, line 3", "never closed");
  CHECK_ERROR(parse("a,b\n\"1,2\n\"3\",4\n"), "data.csv, line 2", "closing quote on line 3");
  CHECK_ERROR(parse("a,b\n1,2\na,b\n3,4\n"), "data.csv, line 3", "header appears again");
  CHECK_ERROR(parse("Results\na,b\n1,2\n"), "data.csv, line 2", "header must be the first row");
  CHECK_ERROR(parse("\n \n"), "data.csv is empty");
}

TEST_CASE("CSV in another encoding is refused") {
  for (const std::string bad : {"\xE9", "\xC0\xAF", "\xE0\x80\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE4\xB8"}) {
    CHECK_ERROR(parse("a,b\n1,2\n3,caf" + bad), "data.csv, line 3", "invalid UTF-8");
  }
  CHECK_ERROR(parse("\xFF\xFEx\0,\0y\0"sv), "UTF-16");
  CHECK_ERROR(parse("\0x\0,\0y"sv), "UTF-16");
  CHECK_ERROR(parse("a,b\n1,\0\n"sv), "line 2", "zero byte");
  CHECK_ERROR(parse("PK\x03\x04"), "spreadsheet");
}

TEST_CASE("the same table is read however its CSV was saved") {
  for (const char* text : {
           "text,label\nx y,1\né😀,2\n",
           "text,label\r\nx y,1\r\né😀,2",
           "text,label\rx y,1\ré😀,2\r",
           "\xEF\xBB\xBF\"text\",\"label\"\n\"x y\",\"1\"\n\"é😀\",\"2\"\n",
           "text;label\nx y;1\né😀;2\n",
           "text\tlabel\nx y\t1\né😀\t2\n",
           "\n,\ntext,label\n\nx y,1\n,\n  \né😀,2\n\n",
           ",text,label,\n0,x y,1,\n1,é😀,2,\n",
           "Label, Text\n1, x y\n2, \"é😀\" \n",
           "text;label;width, height, depth, weight\nx y;1;3\né😀;2;4\n",
       }) {
    CAPTURE(std::string(text));
    const Table table = parse(text);
    CHECK(table.rows() == 2);
    CHECK(table.column("text") == Strings{"x y", "é😀"});
    CHECK(table.column("label") == Strings{"1", "2"});
  }
}

TEST_CASE("spaces and quotes inside an unquoted CSV field are text") {
  CHECK(parse("id,text\n1, a 5\" disk \n").column("text") == Strings{" a 5\" disk "});
}

TEST_CASE("a column is found by its exact name first") {
  const Table table = parse("Text,text, Label ,\n1,2,3,4\n");
  CHECK(table.column_names() == Strings{"Text", "text", " Label ", ""});
  CHECK(table.column("text") == Strings{"2"});
  CHECK(table.has_column("label"));
  CHECK_FALSE(table.has_column("class"));
  CHECK_ERROR(table.column("class"), "data.csv", "no column \"class\"", "\"Text\", \"text\", \" Label \"");
  CHECK_ERROR(table.column("TEXT"), "more than one column");
}

TEST_CASE("written CSV fields are read back unchanged") {
  const Strings texts{"plain", "", " ", " padded ", "a,b", "a;b", "a\tb", "\"quoted\"", "two\r\nlines"};
  std::string file = "text\n";
  for (const std::string& text : texts) file += halfstep::detail::csv_field(text) + "\n";
  CHECK(parse(file).column("text") == texts);
  CHECK(halfstep::detail::csv_field("plain text") == "plain text");
}

TEST_CASE("banking77 has all its rows and line breaks" * doctest::skip(!halfstep::test::shared_data())) {
  std::size_t rows = 0;
  std::ptrdiff_t broken = 0;
  for (const char* name : {"train.csv", "test.csv"}) {
    const Table table = Table::read_csv(*halfstep::test::shared_data() / "banking77" / name);
    const Strings& texts = table.column("text");
    rows += table.rows();
    broken += std::count_if(texts.begin(), texts.end(), [](const auto& text) { return text.find('\n') < text.size(); });
  }
  CHECK(rows == 10003 + 3080);
  CHECK(broken == 13);
}

}  // namespace
