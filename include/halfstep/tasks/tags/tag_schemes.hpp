#pragma once

#include <halfstep/io/strings.hpp>
#include <halfstep/numeric/config.hpp>

#include <map>
#include <optional>
#include <set>
#include <span>

// From tags to entities and back, in IOB1, IOB2, BIOES and BILOU.
namespace halfstep::detail::tasks::tag_task {

struct Tag {
  char place = 'O';  ///< B, I, E, S or O.
  std::string type{};
};

inline std::optional<Tag> parse_tag(std::string_view text) {
  constexpr std::string_view spellings = "BIESLUM";
  constexpr std::string_view meanings = "BIESESI";
  if (text == "O") return Tag{};
  const std::size_t which = text.empty() ? std::string_view::npos : spellings.find(text[0]);
  if (which == std::string_view::npos || (text.size() > 1 && (text[1] != '-' || text.size() == 2))) return std::nullopt;
  return Tag{.place = meanings[which], .type = std::string(text.substr(std::min<std::size_t>(2, text.size())))};
}

inline Tag tag_in(std::string_view text) {
  const std::optional<Tag> tag = parse_tag(text);
  if (!tag) fail("'", text.substr(0, 100), "' is not a tag such as O, B-PER or I-PER");
  return *tag;
}

/// The words of an entity, from `first` up to, but without, `end`.
struct Chunk {
  Index first, end;
  std::string type;

  bool operator==(const Chunk&) const = default;
};

/// By the rules of conlleval and of seqeval, which need not know the scheme: an I that continues nothing starts an
/// entity.
inline std::vector<Chunk> chunks_of(std::span<const Tag> tags) {
  std::vector<Chunk> chunks;
  for (Index i = 0; i < std::ssize(tags); ++i) {
    if (tags[i].place == 'O') continue;
    const bool is_open =
        i > 0 && (tags[i - 1].place == 'B' || tags[i - 1].place == 'I') && tags[i - 1].type == tags[i].type;
    if (is_open && (tags[i].place == 'I' || tags[i].place == 'E')) {
      ++chunks.back().end;
    } else {
      chunks.push_back({.first = i, .end = i + 1, .type = tags[i].type});
    }
  }
  return chunks;
}

/// A model's outputs.
class TagList {
 public:
  explicit TagList(std::vector<std::string> own_names) : names(std::move(own_names)) {
    for (const std::string& name : names) {
      const Tag& tag = tags.emplace_back(tag_in(name));
      numbers_.try_emplace({tag.place, tag.type}, static_cast<std::int32_t>(tags.size() - 1));
      if (tag.place != 'O') types.insert(tag.type);
    }
    require(numbers_.contains({'O', ""}), "there is no tag O");
  }

  /// In IOB2, whatever the data's scheme.
  static std::vector<std::string> names_for(const std::set<std::string>& types) {
    std::vector<std::string> all{"O"};
    for (const std::string& type : types) {
      for (const char* place : {"B", "I"}) all.push_back(message(place, type.empty() ? "" : "-", type));
    }
    return all;
  }

  static bool are_tags(const std::vector<std::string>& all) {
    const auto is_tag = [](const std::string& name) { return parse_tag(name).has_value(); };
    return std::count(all.begin(), all.end(), "O") > 0 && std::all_of(all.begin(), all.end(), is_tag);
  }

  std::int32_t outside() const { return numbers_.at({'O', ""}); }

  /// Each of so many words' output, in the model's own scheme. A word whose type it lacks gets -1.
  std::vector<std::int32_t> encode(const std::vector<Chunk>& chunks, Index words) const {
    std::vector<std::int32_t> numbers(words, outside());
    for (const auto& [first, end, type] : chunks) {
      for (Index i = first; i < end; ++i)
        numbers[i] = first_of(i == first ? (i + 1 == end ? "SBI" : "BI") : (i + 1 == end ? "EI" : "I"), type);
    }
    return numbers;
  }

  std::vector<std::string> names;
  std::vector<Tag> tags;
  std::set<std::string> types;

 private:
  std::int32_t first_of(std::string_view places, const std::string& type) const {
    for (const char place : places) {
      if (const auto found = numbers_.find({place, type}); found != numbers_.end()) return found->second;
    }
    return -1;
  }

  std::map<std::pair<char, std::string>, std::int32_t> numbers_;
};

}  // namespace halfstep::detail::tasks::tag_task
