#pragma once

// The steps that clean raw text. Each returns its result, which lies in the buffer or in the text that it was given.

#include <halfstep/text/aligned_text.hpp>
#include <halfstep/text/unicode.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace halfstep::detail {

using NormalizerStep = std::function<AlignedText(const AlignedText&, TextBuffer&)>;

/// Drops control characters, and makes all white space a plain space.
inline AlignedText clean_text(const AlignedText& text, TextBuffer& out) {
  const auto is_control = unicode::is_in<unicode::controls>;
  return rewrite_characters(
      text, out, [&](char32_t c) { return (c < ' ' || c >= 0x7F) && (is_control(c) || unicode::is_space(c)); },
      [&](char32_t c, std::int32_t origin) {
        if (!is_control(c)) out.append(U' ', origin);
      });
}

/// Chinese has no spaces, so each character becomes a word.
inline AlignedText isolate_ideographs(const AlignedText& text, TextBuffer& out) {
  return rewrite_characters(
      text, out, [](char32_t c) { return c >= 0x80 && unicode::is_in<unicode::ideographs>(c); },
      [&](char32_t c, std::int32_t origin) {
        for (const char32_t part : {U' ', c, U' '}) out.append(part, origin);
      });
}

/// `Table` is one of unicode_tables.hpp that holds no ASCII.
template <const auto& Table>
AlignedText drop_characters(const AlignedText& text, TextBuffer& out) {
  return rewrite_characters(
      text, out, [](char32_t c) { return c >= 0x80 && unicode::is_in<Table>(c); }, [](char32_t, std::int32_t) {});
}

inline AlignedText lowercase(const AlignedText& text, TextBuffer& out) {
  constexpr char32_t dotted_capital_i = 0x130;  // The only character that becomes two.
  return rewrite_characters(
      text, out, [](char32_t c) { return unicode::to_lowercase(c) != c; },
      [&](char32_t c, std::int32_t origin) {
        if (c == dotted_capital_i) return out.append("i\u0307", origin);
        out.append(unicode::to_lowercase(c), origin);
      });
}

/// A character of a normalization form.
struct FormPart {
  char32_t c;
  int combining_class;
  int sources;  ///< How many of the text's characters it takes the place of.
};

inline void decompose_run(std::string_view run, bool compatibility, std::vector<FormPart>& parts) {
  parts.clear();
  for (std::size_t at = 0; at < run.size();) {
    const std::size_t first = parts.size();
    unicode::decompose(unicode::next(run, at), compatibility, [&](char32_t c) {
      parts.push_back({c, unicode::combining_class(c), parts.size() == first ? 1 : 0});
    });
  }
  const auto is_mark = [](const FormPart& part) { return part.combining_class != 0; };
  const auto by_class = [](const FormPart& a, const FormPart& b) { return a.combining_class < b.combining_class; };
  for (auto marks = parts.begin(); (marks = std::find_if(marks, parts.end(), is_mark)) != parts.end();) {
    const auto end = std::find_if_not(marks, parts.end(), is_mark);
    if (end - marks > 1) std::stable_sort(marks, end, by_class);
    marks = end;
  }
}

inline void write_parts(const AlignedText& run, const std::vector<FormPart>& parts, TextBuffer& out) {
  OriginCounter origins(run);
  for (const FormPart& part : parts) {
    out.append(part.c, part.sources > 0 ? origins.take() : origins.last());
    for (int i = 1; i < part.sources; ++i) origins.take();
  }
}

/// Normalization form D, or with `compatibility` form KD.
struct Decompose {
  bool compatibility = false;

  AlignedText operator()(const AlignedText& text, TextBuffer& out) const {
    out.start(text);
    std::vector<FormPart> parts;
    std::size_t done = 0;
    for (std::size_t at = 0; at < text.size();) {
      const std::size_t start = at;
      if (!is_affected(unicode::next(text.bytes, at))) continue;
      for (std::size_t after = at; at < text.size() && is_affected(unicode::next(text.bytes, after));) at = after;
      out.append(text.slice(done, start));
      decompose_run(text.slice(start, at).bytes, compatibility, parts);
      write_parts(text.slice(start, at), parts, out);
      done = at;
    }
    if (done == 0) return text;
    out.append(text.slice(done, text.size()));
    return out.text();
  }

 private:
  bool is_affected(char32_t c) const {
    return c >= 0x80 && (unicode::decomposes(c, compatibility) || unicode::is_in<unicode::combining>(c));
  }
};

/// Joins each character to the last one that is no mark, unless a mark of its class or a higher one lies between.
inline void compose_parts(std::vector<FormPart>& parts) {
  std::size_t kept = 0;
  FormPart* base = nullptr;
  for (const FormPart part : parts) {
    const bool reaches =
        base != nullptr && (base == &parts[kept - 1] || parts[kept - 1].combining_class < part.combining_class);
    if (const char32_t both = reaches ? unicode::composed(base->c, part.c) : 0; both != 0) {
      base->c = both;
      base->sources += part.sources;
      continue;
    }
    if (part.combining_class == 0) base = &parts[kept];
    parts[kept++] = part;
  }
  parts.resize(kept);
}

/// Normalization form C.
inline AlignedText compose(const AlignedText& text, TextBuffer& out) {
  constexpr char32_t first_mark = 0x300;  // No earlier character changes, or joins the one before it.
  out.start(text);
  std::vector<FormPart> parts;
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size();) {
    std::size_t start = at;
    if (unicode::next(text.bytes, at) < first_mark) continue;
    if (start > 0) unicode::previous(text.bytes, start);
    for (std::size_t after = at; at < text.size() && unicode::next(text.bytes, after) >= first_mark;) at = after;
    out.append(text.slice(done, start));
    decompose_run(text.slice(start, at).bytes, false, parts);
    compose_parts(parts);
    write_parts(text.slice(start, at), parts, out);
    done = at;
  }
  if (done == 0) return text;
  out.append(text.slice(done, text.size()));
  return out.text();
}

/// Puts something before a text that is not empty.
struct Prepend {
  std::string prefix;

  AlignedText operator()(const AlignedText& text, TextBuffer& out) const {
    if (text.size() == 0) return text;
    out.start(text);
    out.append(prefix, text.origin(0));
    out.append(text);
    return out.text();
  }
};

/// The replacement stands for the last character of what it replaces.
struct Replace {
  std::string pattern;  ///< Not empty.
  std::string replacement;
  bool with_following_spaces = false;

  AlignedText operator()(const AlignedText& text, TextBuffer& out) const {
    out.start(text);
    std::size_t done = 0;
    for (std::size_t start = 0; (start = text.bytes.find(pattern, done)) != std::string_view::npos;) {
      out.append(text.slice(done, start));
      done = start + pattern.size();
      if (with_following_spaces) done = std::min(text.bytes.find_first_not_of(' ', done), text.size());
      out.append(replacement, text.origin(done - 1));
    }
    if (done == 0) return text;
    out.append(text.slice(done, text.size()));
    return out.text();
  }
};

/// Drops the white space around a text.
struct Strip {
  bool left = true, right = true;

  AlignedText operator()(const AlignedText& text, TextBuffer& /*out*/) const {
    const std::string_view kept = right ? unicode::trim_end(text.bytes) : text.bytes;
    return text.slice(left ? kept.size() - unicode::trim_start(kept).size() : 0, kept.size());
  }
};

struct Normalizer {
  std::vector<NormalizerStep> steps;

  /// The result lasts while `text` and `buffers` do.
  AlignedText operator()(AlignedText text, std::vector<TextBuffer>& buffers) const {
    buffers.resize(steps.size());
    for (std::size_t i = 0; i < steps.size(); ++i) text = steps[i](text, buffers[i]);
    return text;
  }
};

}  // namespace halfstep::detail
