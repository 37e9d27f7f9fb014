#pragma once

#include <halfstep/tasks/report_json.hpp>
#include <halfstep/tasks/tags/options.hpp>
#include <halfstep/tasks/tags/sentence.hpp>
#include <halfstep/tasks/worst_examples.hpp>

namespace halfstep::detail::tasks::tag_task {

/// What a model says of one word.
struct WordGuess {
  std::int32_t tag;
  float probability = 1;
  float loss = -1;  ///< Negative for a word without tokens or without a target.
};

/// A sentence with a model's guess for each word.
struct TaggedSentence {
  const Sentence& sentence;
  std::span<const WordGuess> guesses;
  const TagList& list;

  std::vector<Chunk> chunks() const {
    std::vector<Tag> tags;
    tags.reserve(guesses.size());
    for (const WordGuess& guess : guesses) tags.push_back(list.tags[guess.tag]);
    return chunks_of(tags);
  }

  Tagging tagging() const {
    Tagging result;
    for (Index word = 0; word < std::ssize(guesses); ++word) {
      result.words.emplace_back(sentence.text_of(word, word + 1));
      result.tags.push_back(list.names[guesses[word].tag]);
    }
    std::int32_t byte = 0;
    Index start = 0;
    for (const auto& [first, end, type] : chunks()) {
      const std::int32_t begin = sentence.words[first].begin;
      start += static_cast<Index>(unicode::length(std::string_view(sentence.text).substr(byte, begin - byte)));
      byte = begin;
      double sum = 0;
      for (const WordGuess& guess : guesses.subspan(first, end - first)) sum += guess.probability;
      const std::string text(sentence.text_of(first, end));
      result.entities.push_back({.type = type,
                                 .text = text,
                                 .start = start,
                                 .end = start + static_cast<Index>(unicode::length(text)),
                                 .score = sum / static_cast<double>(end - first)});
    }
    return result;
  }

  ReportJson line(const ReportJson& id) const {
    const Tagging own = tagging();
    ReportJson entities = ReportJson::array();
    for (const Entity& entity : own.entities) {
      entities.push_back({{"type", entity.type},
                          {"text", entity.text},
                          {"start", entity.start},
                          {"end", entity.end},
                          {"score", rounded(entity.score, 7)}});
    }
    return {{"id", id}, {"entities", entities}, {"tokens", own.words}, {"tags", own.tags}};
  }

  /// For the report.
  std::string describe(const std::vector<Chunk>& some) const {
    std::vector<std::string> parts;
    parts.reserve(some.size());
    for (const auto& [first, end, type] : some) parts.push_back(message(sentence.text_of(first, end), " (", type, ")"));
    return excerpt(joined(parts, ", "));
  }
};

}  // namespace halfstep::detail::tasks::tag_task
