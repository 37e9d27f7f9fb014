#pragma once

#include <halfstep/io/csv_parser.hpp>
#include <halfstep/io/json.hpp>
#include <halfstep/io/table_layout.hpp>
#include <halfstep/io/table_options.hpp>

#include <map>

// A table whose rows are JSON objects: one to a line, indented, or in a list.
namespace halfstep::detail {

/// A line that is no row, as is left by a script or by copying from a page.
inline bool starts_as_comment(std::string_view text) {
  return text.starts_with('#') || text.starts_with("//") || text.starts_with("```");
}

/// A CSV header may start with a bracket too.
inline bool starts_as_json_rows(std::string_view start) {
  start = trim(without_byte_order_mark(start));
  while (starts_as_comment(start)) start = trim(start.substr(std::min(start.find('\n'), start.size())));
  if (start.starts_with('[')) start = trim(start.substr(1));
  return start.starts_with('{') || start.starts_with('\x1E') || start == "]";
}

/// The length of the object that `text` starts with. With `one_line`, a broken one ends with its line.
inline std::size_t json_object_size(std::string_view text, bool one_line) {
  if (!text.starts_with('{')) return std::min(text.find_first_of("\r\n"), text.size());
  std::size_t depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (one_line && (c == '\n' || c == '\r')) return at;
    if (c == '{') ++depth;
    if (c == '}' && --depth == 0) return at + 1;
    if (c != '"') continue;
    const std::string_view string = text.substr(at, json_string_end(text, at) - at);
    const std::size_t line_end = std::min(string.find('\n'), string.find('\r'));
    if (one_line && line_end != std::string_view::npos) return at + line_end;
    at += string.size();
  }
  return text.size();
}

/// Python writes NaN for a missing number, and Infinity, though JSON has no such words.
inline std::string nan_as_null(std::string_view text) {
  std::string result;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!in_string && (text.substr(at).starts_with("NaN") || text.substr(at).starts_with("Infinity"))) {
      if (result.ends_with('-')) result.pop_back();
      result += "null", at += text[at] == 'N' ? 2 : 7;
      continue;
    }
    result += text[at];
    if (text[at] == '"') in_string = !in_string;
    if (in_string && text[at] == '\\' && at + 1 < text.size()) result += text[++at];
  }
  return result;
}

/// Calls f(name, value) for each member. Those of inner objects are named "outer.inner".
template <class F>
void for_each_member(const Json& object, const std::string& prefix, const F& f) {
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    require(prefix.size() + key.size() <= 1024, "a key is longer than the limit of 1024 bytes");
    if (value.is_object()) {
      for_each_member(value, prefix + key + ".", f);
    } else {
      f(prefix + key, value);
    }
  }
}

inline Json parse_python_json(std::string_view bytes, const std::string& place, std::uint64_t offset = 0) {
  const bool plain = bytes.find("NaN") == std::string_view::npos && bytes.find("Infinity") == std::string_view::npos;
  return plain ? parse_json(bytes, place, offset) : parse_json(nan_as_null(bytes), place, offset);
}

inline Json parse_json_row(std::string_view bytes, const std::string& place) {
  Json row = parse_python_json(bytes, place);
  require(row.is_object(), place, ": a row must be an object, but this is ", row.type_name());
  return row;
}

inline TableLayout index_json_rows(const DataFile& file, const TableOptions& options, RecordIndex& index) {
  TableLayout layout;
  std::map<std::string, std::size_t> columns;  // By folded name, since no header keeps the rows' spelling alike.
  const auto add_row = [&](std::string_view bytes, const std::string& place) {
    const Json row = parse_json_row(bytes, place);
    try {
      std::map<std::string, std::string> own;
      for_each_member(row, "", [&](const std::string& name, const Json& value) {
        if (value.is_array()) layout.lists.insert(folded_name(name));
        const auto [entry, fresh] = own.emplace(folded_name(name), name);
        require(own.size() <= CsvRecord::max_fields, "there are more than ", CsvRecord::max_fields, " columns");
        require(fresh, "the keys '", entry->second, "' and '", name, "' name the same column");
      });
      for (const auto& [key, name] : own) {
        if (columns.contains(key)) continue;
        require(columns.size() < CsvRecord::max_fields, "there are more than ", CsvRecord::max_fields, " columns");
        columns.emplace(key, columns.size()), layout.names.push_back(name);
      }
    } catch (const Error& error) {
      fail(place, ": ", error.what());
    }
  };

  Scanner scanner(file);
  std::optional<bool> one_line;
  std::size_t line = 1;
  std::int64_t open_lists = 0;
  char before = '\0';
  for (std::uint64_t offset = 0; offset < file.size();) {
    std::string_view bytes = scanner.at(offset, 3);
    const char c = bytes[0];
    const bool bracket = (c == '[' && index.size() == 0 && open_lists == 0) || (c == ']' && open_lists > 0);
    if (bracket || std::string_view(" \t\r\n,\x1E\x1A").find(c) != std::string_view::npos) {
      open_lists += c == '[' ? 1 : c == ']' ? -1 : 0;
      line += c == '\r' || (c == '\n' && before != '\r') ? 1 : 0;
      before = c, ++offset;
      continue;
    }
    if (without_byte_order_mark(bytes).size() < bytes.size()) {
      offset += 3;
      continue;
    }
    read_whole_row(file, scanner, offset, line, [&](std::string_view text) {
      if (!one_line && !starts_as_comment(text))
        one_line = open_lists == 0 && !trim(text.substr(1, text.find_first_of("\r\n") - 1)).empty();
      return (bytes = text.substr(0, json_object_size(text, one_line.value_or(true)))).size();
    });
    try {
      if (!starts_as_comment(bytes))
        add_row(bytes, file.name() + ", line " + std::to_string(line)), index.add(offset, bytes.size(), line);
    } catch (const Error& error) {
      if (!options.on_faulty_row || !*one_line) throw;
      options.on_faulty_row(error.what());
    }
    offset += bytes.size(), line += count_line_ends(bytes), before = '\0';
  }
  require(open_lists == 0, file.name(), " is truncated: its list is still open at ", file.byte(file.size()));

  layout.parse = [columns = std::move(columns), name = file.name()](std::string_view bytes) {
    TableLayout::Values values(columns.size());
    for_each_member(parse_json_row(bytes, name), "", [&](const std::string& key, const Json& value) {
      const auto column = columns.find(folded_name(key));
      require(column != columns.end(), name, " has changed while in use");
      values[column->second] = value.is_string() ? value.get<std::string>() : value.is_null() ? "" : value.dump();
    });
    return values;
  };
  return layout;
}

}  // namespace halfstep::detail
