#pragma once

#include <halfstep/tensor/error.hpp>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace halfstep::detail {

inline std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const auto first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

/// Unlike `std::tolower`, this does not depend on the locale.
inline std::string ascii_lowercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

inline std::string_view without_byte_order_mark(std::string_view text) {
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

/// The offset of the first sequence that is not well-formed UTF-8, or `npos`.
std::size_t find_invalid_utf8(std::string_view text);

/// LF, CRLF and CR each end one line.
inline std::size_t count_line_ends(std::string_view text) {
  std::size_t count = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\r' || (text[at] == '\n' && (at == 0 || text[at - 1] != '\r'))) ++count;
  }
  return count;
}

/// Also without the no-break and zero-width spaces that pasting leaves.
inline std::string_view trim_invisible(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    text = trim(text);
    for (const std::string_view space : {"\u00A0", "\u200B", "\u202F", "\u3000", "\uFEFF"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

/// What names are compared by, unless one matches exactly.
inline std::string folded_name(std::string_view name) { return ascii_lowercase(trim_invisible(name)); }

inline std::vector<std::size_t> matching_names(const std::vector<std::string>& names, std::string_view wanted) {
  std::vector<std::size_t> exact, loose;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] == wanted) exact.push_back(i);
    if (folded_name(names[i]) == folded_name(wanted)) loose.push_back(i);
  }
  return exact.empty() ? loose : exact;
}

inline std::string joined(const std::vector<std::string>& parts, const char* between) {
  std::string all;
  for (const std::string& part : parts) all += (&part == parts.data() ? "" : between) + part;
  return all;
}

inline std::string quoted_list(const std::vector<std::string>& names) {
  std::string list;
  constexpr std::size_t shown = 30;
  for (std::size_t i = 0; i < names.size() && i < shown; ++i)
    list += (i == 0 ? "\"" : ", \"") + names[i].substr(0, 100) + "\"";
  return names.size() > shown ? message(list, " and ", names.size() - shown, " more") : list;
}

inline std::size_t find_name(const std::vector<std::string>& names, std::string_view wanted, const std::string& file) {
  const std::vector<std::size_t> found = matching_names(names, wanted);
  if (found.size() == 1) return found[0];
  fail(file, found.empty() ? " has no column \"" : " has more than one column \"", wanted, "\"; its columns are ",
       quoted_list(names));
}

/// For a terminal: control characters other than line ends and tabs, and invalid UTF-8, are spelled out.
std::string printable(std::string_view text);

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_FILES
#include <halfstep/io/strings.ipp>
#endif
