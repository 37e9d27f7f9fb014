#pragma once

#include <halfstep/tasks/questions/question.hpp>

#include <algorithm>

// The official exact match and F1. They are defined in Python, so its ideas of case, words and blanks hold here.
namespace halfstep::detail::tasks::question_task {

inline utf8proc_category_t category_of(char32_t c) { return utf8proc_category(static_cast<utf8proc_int32_t>(c)); }

inline bool is_alphanumeric(char32_t c) {
  const utf8proc_category_t kind = category_of(c);
  return (kind >= UTF8PROC_CATEGORY_LU && kind <= UTF8PROC_CATEGORY_LO) ||
         (kind >= UTF8PROC_CATEGORY_ND && kind <= UTF8PROC_CATEGORY_NO);
}

/// In lower case, and without ASCII's punctuation.
inline std::u32string folded(std::string_view answer) {
  const auto cased = [](char32_t c) {
    return category_of(c) >= UTF8PROC_CATEGORY_LU && category_of(c) <= UTF8PROC_CATEGORY_LT;
  };
  std::u32string text;
  char32_t before = ' ';
  for (std::size_t at = 0; at < answer.size();) {
    const char32_t c = unicode::next(answer, at);
    std::size_t ahead = at;
    if (c == U'\u03A3' && cased(before) && (at == answer.size() || !cased(unicode::next(answer, ahead)))) {
      text += U'\u03C2';  // A word's last sigma.
    } else if (c == U'\u0130') {
      text += U"i\u0307";
    } else if (c <= ' ' || c >= 0x7F || is_alphanumeric(c)) {
      text += unicode::to_lowercase(c);
    }
    before = c;
  }
  return text;
}

/// The words that count: no articles.
inline std::vector<std::u32string> normalized_words(std::string_view answer) {
  const std::u32string text = folded(answer);
  std::vector<std::u32string> words(1);
  for (auto at = text.begin(); at != text.end();) {
    const auto end = std::max(at + 1, std::find_if_not(at, text.end(), is_alphanumeric));
    const std::u32string piece(std::exchange(at, end), end);
    const bool blank = unicode::is_space(piece[0]) || (piece[0] >= 0x1C && piece[0] <= 0x1F);
    if (blank || piece == U"a" || piece == U"an" || piece == U"the") {
      words.emplace_back();
    } else {
      words.back() += piece;
    }
  }
  std::erase(words, U"");
  return words;
}

struct Match {
  double exact = 0, f1 = 0;
};

/// The best over the references. If there are none, only an empty prediction is right.
inline Match best_match(std::string_view prediction, const std::vector<std::string>& references) {
  std::vector<std::u32string> ours = normalized_words(prediction), sorted = ours;
  std::sort(sorted.begin(), sorted.end());
  Match best;
  bool any = false;
  for (const std::string& reference : references) {
    std::vector<std::u32string> theirs = normalized_words(reference), shared;
    if (theirs.empty()) continue;
    any = true;
    if (ours == theirs) best.exact = 1;
    std::sort(theirs.begin(), theirs.end());
    std::set_intersection(sorted.begin(), sorted.end(), theirs.begin(), theirs.end(), std::back_inserter(shared));
    best.f1 =
        std::max(best.f1, 2 * static_cast<double>(shared.size()) / static_cast<double>(ours.size() + theirs.size()));
  }
  return !any && ours.empty() ? Match{1, 1} : best;
}

}  // namespace halfstep::detail::tasks::question_task
