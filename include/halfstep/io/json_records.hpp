#pragma once

#include <halfstep/io/json_rows.hpp>

#include <variant>

namespace halfstep::detail {

/// Finds the records in JSON of any size, and parses one at a time. A file may have several values, as JSON Lines has.
/// Lists hold records, and so do an object's members that are named in `holders`. Any other object is a record.
class JsonRecords {
 public:
  using Take = std::function<void(const JsonView& record)>;

  /// A text of more than `max_text_bytes` is refused before it is parsed.
  JsonRecords(const DataFile& file, std::vector<std::string> holders, std::size_t max_text_bytes, Take take)
      : file_(file),
        scanner_(file),
        holders_(std::move(holders)),
        max_text_bytes_(max_text_bytes),
        take_(std::move(take)) {}

  void read() {
    while (peek() != '\0') {
      const std::string_view rest = scanner_.at(offset_, 4096);
      if (starts_as_comment(rest)) {
        offset_ += std::min(rest.find_first_of("\r\n"), rest.size());
      } else if (without_byte_order_mark(rest).size() < rest.size()) {
        offset_ += 3;
      } else if (!skip(',') && !skip('\x1E') && !skip('\x1A')) {
        first_line_ = line_;
        read_value();
      }
    }
  }

  /// While a record is being taken: a member of the nearest object around it that has this key ahead of its records.
  const Json* find_around(const std::string& key) const {
    for (auto object = around_.rbegin(); object != around_.rend(); ++object) {
      if (object->contains(key)) return &object->at(key);
    }
    return nullptr;
  }

 private:
  /// An object's text up to its end, or up to the value of a holder.
  struct Part {
    std::string_view text;
    const std::string* holder = nullptr;
  };

  /// The next byte that is not blank, or zero at the end.
  char peek() {
    for (char before = '\0'; offset_ < file_.size(); ++offset_) {
      const char c = scanner_.at(offset_, 1)[0];
      if (c != ' ' && c != '\t' && c != '\r' && c != '\n') return c;
      if (c == '\r' || (c == '\n' && before != '\r')) ++line_;
      before = c;
    }
    return '\0';
  }

  bool skip(char c) {
    if (peek() != c) return false;
    ++offset_;
    return true;
  }

  std::string here() const { return message(file_.name(), ", line ", line_); }

  /// A record's keys start from the outermost value around it, which is most often the whole file.
  std::string source() const {
    return first_line_ == 1 && !path_.empty() ? file_.name() : message(file_.name(), ", line ", first_line_);
  }

  std::string keys() const {
    std::string text;
    for (const auto& step : path_) {
      if (const auto* key = std::get_if<const std::string*>(&step)) {
        text.append(text.empty() ? "" : ".").append(**key);
      } else {
        text.append("[").append(std::to_string(std::get<std::size_t>(step))).append("]");
      }
    }
    return text;
  }

  [[noreturn]] void refuse(const char* wanted) {
    require(peek() != '\0', file_.name(), " is truncated: its JSON is still open at ", file_.byte(offset_));
    const std::string_view found = scanner_.at(offset_, 20).substr(0, 20);
    fail(here(), " (", file_.byte(offset_), "): invalid JSON: expected ", wanted, ", found '",
         found.substr(0, found.find_first_of("\r\n")), "'");
  }

  void read_value() {
    if (path_.size() >= max_json_depth) fail(here(), ": JSON is nested more than ", max_json_depth, " deep");
    if (peek() == '{') return read_object();
    if (!skip('[')) refuse("an object or a list");
    if (skip(']')) return;
    std::size_t number = 0;
    do {
      path_.emplace_back(number++);
      read_value();
      path_.pop_back();
    } while (skip(','));
    if (!skip(']')) refuse("',' or ']'");
  }

  void read_object() {
    Part part = next_part(0);
    if (part.holder == nullptr) {
      const Json record = parse_python_json(part.text, here(), offset_);
      pass(part.text);
      return take_({record, source(), keys()});
    }
    // What lies around the records is parsed with a 0 in their place.
    for (std::string opening;; opening = "{\"\":0") {
      Json members = parse_python_json(message(opening, part.text, part.holder != nullptr ? "0}" : ""), here(),
                                       offset_ - opening.size());
      pass(part.text);
      if (part.holder == nullptr) return;
      path_.emplace_back(part.holder);
      around_.push_back(std::move(members));
      read_value();
      around_.pop_back();
      path_.pop_back();
      part = next_part(1);
    }
  }

  void pass(std::string_view text) {
    offset_ += text.size();
    line_ += count_line_ends(text);
  }

  Part next_part(std::size_t depth) {
    Part part;
    read_whole_row(file_, scanner_, offset_, line_, [&](std::string_view text) {
      part = part_of(text, depth);
      return part.text.size();
    });
    return part;
  }

  Part part_of(std::string_view text, std::size_t depth) const {
    for (std::size_t at = 0; at < text.size(); ++at) {
      const char c = text[at];
      if (c == '{' || c == '[') ++depth;
      if ((c == '}' || c == ']') && --depth == 0) return {.text = text.substr(0, at + 1)};
      if (c != '"') continue;
      const std::size_t start = at + 1;
      at = json_string_end(text, at);
      if (at - start > max_text_bytes_)
        fail(here(), ": a text is longer than the limit of ", max_text_bytes_ >> 20, " MiB");
      if (depth != 1) continue;
      const auto holder = std::find(holders_.begin(), holders_.end(), text.substr(start, at - start));
      if (holder == holders_.end()) continue;
      const std::size_t value = text.find_first_not_of(" \t\r\n:", at + 1);
      if (value < text.size() && (text[value] == '[' || text[value] == '{'))
        return {.text = text.substr(0, value), .holder = &*holder};
    }
    return {.text = text};
  }

  const DataFile& file_;
  Scanner scanner_;
  std::vector<std::string> holders_;
  std::size_t max_text_bytes_;
  Take take_;
  std::uint64_t offset_ = 0;
  std::size_t line_ = 1;
  std::size_t first_line_ = 1;                                       // Of the outermost value.
  std::vector<std::variant<std::size_t, const std::string*>> path_;  // Places in lists, and holders.
  std::vector<Json> around_;                                         // For each of those holders.
};

}  // namespace halfstep::detail
