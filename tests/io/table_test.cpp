#include <doctest/doctest.h>
#include <halfstep/io/csv_parser.hpp>
#include <halfstep/io/table.hpp>
#include <support/files.hpp>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace {

using halfstep::Table;
using Strings = std::vector<std::string>;
using namespace std::string_view_literals;

Table parse(std::string_view text, const halfstep::TableOptions& options = {.expected_columns = {"text", "label"}}) {
  const halfstep::test::TemporaryFolder folder;
  halfstep::test::write_file(folder / "data.csv", text);
  return Table::read(folder / "data.csv", options);
}

TEST_CASE("a quoted field keeps its commas, quotes and line breaks, and null is text") {
  const Table table = parse("text,label\n\"a, \"\"b\"\"\nc\",0\nnull,NA\n,007\n");
  CHECK(table.column("text") == Strings{"a, \"b\"\nc", "null", ""});
  CHECK(table.column("label") == Strings{"0", "NA", "007"});
  CHECK(table.place(0).ends_with("data.csv, line 2"));
  CHECK(table.place(1).ends_with("data.csv, line 4"));
  CHECK_ERROR(table.place(3), "data.csv", "3 rows");
  CHECK_ERROR(table.row(-1), "data.csv", "no row -1");
}

TEST_CASE("a record that cannot be read is an error with its file and line") {
  CHECK_ERROR(parse("a,b\n\"1\r\n\",2\n1,2,3\n"), "data.csv, line 4", "3 fields", "has 2");
  CHECK_ERROR(parse("a,b\r1,2\r3\r"), "data.csv, line 3", "1 field,");
  CHECK_ERROR(parse("a,b\n1,2\n\"3,4\n5,6\n"), "data.csv, line 3", "never closed");
  CHECK_ERROR(parse("a,b\n\"1,2\n\"3\",4\n"), "data.csv, line 2", "closing quote on line 3");
  CHECK_ERROR(parse("a,b\n1,2\n1,2,\n"), "data.csv, line 3", "3 fields");
  CHECK_ERROR(parse("{\"a\":1}\n{\"a\":\"2}\n{\"a\":3}"), "data.csv, line 2", "invalid JSON");
  CHECK_ERROR(parse("{\"a\":1}\n\n[2]\n"), "data.csv, line 3", "must be an object");
  CHECK_ERROR(parse("{\"a\":1,\"A\":2}"), "data.csv, line 1", "the same column");
  CHECK_ERROR(parse("{\"a\":1}\r\n{\"b\":2}").column("a"), "data.csv, line 2", "no \"a\"");
  CHECK_ERROR(parse("[{\"a\":1},\n{\"a\":2}"), "truncated", "byte 17");
  CHECK_ERROR(parse("\n \n"), "data.csv is empty");
}

TEST_CASE("on request, rows that cannot be read are left out and reported, unless a quote hides where they end") {
  Strings faults;
  const halfstep::TableOptions options{.on_faulty_row = [&](std::string_view fault) { faults.emplace_back(fault); }};
  CHECK(parse("a,b\n\"1\",2\n3\n4,5,6\n7,8\n", options).column("a") == Strings{"1", "7"});
  CHECK(parse("{\"a\":1}\n{\"a\":{\nnone\n{\"a\":7}", options).column("a") == Strings{"1", "7"});
  REQUIRE(faults.size() == 4);
  CHECK(faults[1].find("line 4: 3 fields") != std::string::npos);
  CHECK_ERROR(parse("a,b\n\"1,2\n3,4\n", options), "never closed");
  CHECK(parse("a\tb\n\"x\" y\t1\nbroken\nz\t2\n", options).size() == 2);
  CHECK_ERROR(parse("a\tb\n\"x\t1\ny\"\t2\nbroken\n", options), "whether the file has quoting");
}

TEST_CASE("text is UTF-8, unless a byte order mark or the caller names another encoding") {
  CHECK(parse("\xFF\xFEx\0,\0y\0\n\0\xE9\0,\0\x3D\xD8\0\xDE"sv).row(0) == Table::Row{"é", "😀"});
  CHECK(parse("\xFE\xFF\0x\0,\0y\0\n\0\xE9\0,\x20\xAC"sv).row(0) == Table::Row{"é", "€"});
  CHECK(parse("\xFF\xFE\0\0x\0\0\0\n\0\0\0\xE9\0\0\0"sv).row(0) == Table::Row{"é"});
  CHECK(parse("\xEF\xBB\xBFx\né", {.encoding = "LATIN1"}).column("x") == Strings{"é"});

  // Only the user knows what such bytes mean.
  const char* accents = "x\ncaf\xE8\n";
  CHECK_ERROR(parse(accents), "data.csv, line 2 (byte 5)", "not UTF-8", "--encoding");
  CHECK(parse(accents, {.encoding = "WINDOWS-1252"}).row(0) == Table::Row{"cafè"});
  CHECK(parse(accents, {.encoding = "WINDOWS-1250"}).row(0) == Table::Row{"cafč"});
  CHECK(parse(accents, {.encoding = "MACINTOSH"}).row(0) == Table::Row{"cafË"});
  const auto unmarked = "\0x\0\n\0\xE9"sv;
  CHECK_ERROR(parse(unmarked), "line 1 (byte 0)", "zero byte", "--encoding UTF-16LE or UTF-16BE");
  CHECK(parse(unmarked, {.encoding = "UTF-16BE"}).row(0) == Table::Row{"é"});
  // A point might follow this Hebrew letter, so iconv holds it back until the end.
  CHECK(parse("x\n\xF9", {.encoding = "CP1255"}).row(0) == Table::Row{"\u05E9"});

  CHECK(parse(accents, {.encoding = "UTF-8|ASCII|latin-1"}).row(0) == Table::Row{"cafè"});
  CHECK(parse("x\ncafè\n", {.encoding = "UTF-8|latin-1"}).row(0) == Table::Row{"cafè"});
  CHECK_ERROR(parse(accents, {.encoding = "UTF-8|ASCII"}), "line 2 (byte 5)", "not ASCII");
  CHECK_ERROR(parse(accents, {.encoding = "Martian|LATIN1"}), "no encoding 'Martian'");
  CHECK_ERROR(parse("\xFF\xFEx\0,\0y"sv), "byte 6", "not UTF-16LE");
  CHECK_ERROR(parse("a,b\n1,\0\n"sv), "line 2", "zero byte");
  CHECK_ERROR(parse("PK\x03\x04"), "spreadsheet");
  CHECK_ERROR(parse("PAR1\x15"), "is Parquet", "halfstep::parquet");
  CHECK(parse("PAR1,PAR2\n1,2\n").size() == 1);
  CHECK_ERROR(parse("\x1F\x8B\x08"), "truncated", "byte 3");
}

TEST_CASE("UTF-8 is checked as Unicode defines it, wherever in a text") {
  using halfstep::detail::find_invalid_utf8;
  std::string before;
  for (int i = 0; i < 600; ++i) {
    before += i % 7 == 0 ? "a" : "é";
    CHECK(find_invalid_utf8(before + "\u0080\uD7FF\uE000\uFFFE\uFFFF\U0010FFFF") == std::string::npos);
    for (const char* fault : {"\x80", "\xC0\xAF", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80",
                              "\xF8\x88\x80\x80\x80", "\xE2\x82", "\xE2\x82z"})
      CHECK(find_invalid_utf8(before + fault) == before.size());
  }
  CHECK(halfstep::detail::printable("é\xE9\x1B\u009B\n\u00A0\xC2") == "é\\xE9\\x1B\\xC2\\x9B\n\u00A0\\xC2");
}

TEST_CASE("a table without a header takes the names that it is given") {
  const halfstep::TableOptions options{.columns = {"label", "text"}};
  for (const char* text :
       {"1,x y\n2,\"a, b\"\n", "\uFEFF1\tx y\r\n2\ta, b\r\n", "1;x y;\n2;a, b;\n", "1, x y\n2, \"a, b\"",
        "Text,Label\nx y,1\n\"a, b\",2\n", "{\"text\":\"x y\",\"label\":1}\n{\"text\":\"a, b\",\"label\":2}"}) {
    CAPTURE(std::string(text));
    const Table table = parse(text, options);
    CHECK(table.column("text") == Strings{"x y", "a, b"});
    CHECK(table.column("label") == Strings{"1", "2"});
  }
  CHECK(parse("1,text\n", options).place(0).ends_with("line 1"));
  CHECK(parse("id,text\n17,a\n", options).column("id") == Strings{"17"});
  CHECK(parse("text,id\na,17\n", options).column("text") == Strings{"a"});
  CHECK(parse("text\na\n", options).column("text") == Strings{"a"});
  CHECK(parse("a, b\nc\n", {.columns = {"text"}}).column("text") == Strings{"a, b", "c"});
  CHECK(parse("s\t1\t\ta \"b\" c\n", {.columns = {"id", "label", "", "text"}}).column("text") == Strings{"a \"b\" c"});
  CHECK_ERROR(parse("1,2,3\n", options), "line 1: 3 fields, but --columns names 2");
}

TEST_CASE("quotes are read as their writer meant them, or refused where that is open") {
  CHECK(parse("a,b\n\"x \\\"y\\\" \\\\\",1\n").column("a") == Strings{"x \"y\" \\"});
  CHECK(parse("a,b\n\"C:\\\",1\n").column("a") == Strings{"C:\\"});
  CHECK(parse("a\tb\n\"x\" y\t1\n\"z\"\t2\n").column("a") == Strings{"\"x\" y", "\"z\""});
  CHECK(parse("a\tb\n\"x\r\ny\"\t1\n").column("a") == Strings{"x\ny"});
  CHECK_ERROR(parse("a\tb\n1\t\"x\"\"\"\n2\t\"cut sh"), "line 3", "never closed");
  const char* either = "a\tb\n\"x\t1\ny\"\t2\n";
  CHECK_ERROR(parse(either), "line 2", "whether the file has quoting");
  CHECK(parse(either, {.quotes = true}).size() == 1);
  CHECK(parse(either, {.quotes = false}).size() == 2);
}

TEST_CASE("a known name is not taken for the header where it is a title or a value, and what is doubtful is noted") {
  CHECK(parse("Question\nhow\nwhere\nText\nthanks\n").size() == 4);
  CHECK(parse(",post,kind\n0,hello,text\n1,bye,label\n").size() == 2);
  CHECK(parse("Text,of reviews\n\ntext,stars\na,1\n").size() == 1);
  CHECK(parse("Text\nText,Rating\na,1\n").size() == 1);
  CHECK(parse("text,label,,\na,1,,\nhello, world,1,\n").notes().at(0).find("line 3 has a value") != std::string::npos);
  CHECK(parse("text\na\n\nb\n").notes().at(0).find("from line 3") != std::string::npos);
  CHECK(parse("text\na\nb\n\n").notes().empty());
}

TEST_CASE("rows are read whole wherever a block of the file ends, and limits are refusals") {
  for (std::size_t shift = 0; shift < 12; ++shift) {
    const std::string filler((1 << 20) - 14 + shift, 'x');
    const Table table = parse("a,b\r\n" + filler + ",1\r\n\"é\"\"\r\n\",2\r\nz,3");
    CHECK(table.row(1) == Table::Row{"é\"\n", "2"});
    CHECK(table.place(2).ends_with("line 5"));
  }
  CHECK_ERROR(parse("a,b\n1" + std::string(70'000, ',')), "line 2", "65536 fields");
  CHECK_ERROR(parse("{\"a\":" + std::string(200, '[')), "nested more than 128");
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
           "text|label\nx y|1\né😀|2\n\x1A",
           "sep=;\r\ntext;label\r\nx y;1\r\né😀;2\r\n",
           "Reviews, by month\nExported:,today\n\ntext,label\nx y,1\né😀,2\n",
           "Text,,\n,,\nTEXT\u00A0,label,\nx y,1\né😀,2,\n",
           "Label,Reviews\nExported,today\n\ntext,label\nx y,1\nText,Label\né😀,2\n",
           "\"text\"\t\"label\"\n\"1\"\t\"x y\"\t1\n\"2\"\t\"é😀\"\t2\n",
           "# Made by a script\ntext,label\nx y,1,\né😀,2,\n",
           "text,label\nx y,1\n\xEF\xBB\xBFtext,label\né😀,2\n",
           "{\"text\":\"x y\",\"label\":1,\"z\":NaN}\n{\"Label\":\"2\",\"text\":\"\\u00e9\\ud83d\\ude00\"}\n",
           "{\"text\":\"x y\",\"label\":1}\n{\"label\":2,\"text\":\"é😀\",\"more\":{\"x\":-Infinity}}",
           "// Reviews\n{\"text\":\"x y\",\"label\":1}\n# More\n{\"text\":\"é😀\",\"label\":2}",
           "\xEF\xBB\xBF{\"text\":\"x y\",\"label\":1},\r\n\r\n{\"text\":\"é😀\",\"label\":2}",
           "[\n {\n  \"text\": \"x y\",\n  \"label\": 1\n },\n {\"text\": \"é😀\", \"label\": 2, \"z\": \"}\"}\n]\n",
           "{\n  \"text\": \"x y\",\n  \"label\": 1\n}\n{\n  \"text\": \"é😀\",\n  \"label\": 2\n}\n",
       }) {
    CAPTURE(std::string(text));
    const Table table = parse(text);
    CHECK(table.size() == 2);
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
  const Strings texts{"plain", "", " ", " padded ", "a,b", "a;b", "a\tb", "\"quoted\"", "two\nlines"};
  std::string file = "text\n";
  for (const std::string& text : texts) file += halfstep::detail::csv_field(text) + "\n";
  CHECK(parse(file).column("text") == texts);
  CHECK(halfstep::detail::csv_field("plain text") == "plain text");
}

TEST_CASE("banking77 has all its rows and line breaks" * doctest::skip(!halfstep::test::shared_data())) {
  std::size_t rows = 0;
  std::ptrdiff_t broken = 0;
  for (const char* name : {"train.csv", "test.csv"}) {
    const Table table = Table::read(*halfstep::test::shared_data() / "banking77" / name);
    const Strings& texts = table.column("text");
    rows += table.size();
    broken += std::count_if(texts.begin(), texts.end(), [](const auto& text) { return text.find('\n') < text.size(); });
  }
  CHECK(rows == 10003 + 3080);
  CHECK(broken == 13);
}

}  // namespace
