#pragma once

#include <halfstep/tasks/class_counts.hpp>
#include <halfstep/tasks/tags/tagged_sentence.hpp>

namespace halfstep::detail::tasks::tag_task {

/// A tagger's metrics. An entity is right only if its type and both its ends are.
class TagScorecard {
 public:
  static constexpr Index bytes_for_sentence = 96;
  /// With one that is predicted in its place, and room to grow.
  static constexpr Index bytes_for_entity = 32;

  void clear() { *this = {}; }

  void add(const TaggedSentence& tagged) {
    const std::vector<Chunk> wanted = tagged.sentence.chunks();
    const std::vector<Chunk> predicted = tagged.chunks();
    Judgement& own = sentences_.emplace_back(Judgement{.first_outcome = outcomes_.size()});
    double mistakes = 0;
    for (const Chunk& chunk : wanted) {
      const bool found = has(predicted, chunk);
      outcomes_.push_back({.type = number_of(chunk.type), .predicted = found, .wanted = true});
      mistakes += found ? 0 : 1;
    }
    for (const Chunk& chunk : predicted) {
      if (has(wanted, chunk)) continue;
      outcomes_.push_back({.type = number_of(chunk.type), .predicted = true, .wanted = false});
      ++mistakes;
    }
    own.end_outcome = outcomes_.size();
    for (const WordGuess& guess : tagged.guesses) {
      if (guess.loss < 0) continue;
      own.loss += guess.loss;
      ++own.words;
    }
    if (!worst_.would_keep(mistakes)) return;
    const std::string where = message(tagged.sentence.place, ": ", excerpt(tagged.sentence.text));
    worst_.keep(mistakes, [cells = WorstExamples::Cells{where, tagged.describe(wanted), tagged.describe(predicted),
                                                        message(mistakes)}] { return cells; });
  }

  Metrics metrics(std::span<const Index> rows, bool with_loss) const {
    const ClassCounts counts = count(rows);
    Metrics all{{"f1", counts.total().f1()},
                {"entity_precision", counts.total().precision()},
                {"entity_recall", counts.total().recall()},
                {"macro_f1", counts.macro_f1()}};
    double loss = 0;
    double words = 0;
    for (const Index row : rows) {
      loss += sentences_[row].loss;
      words += sentences_[row].words;
    }
    if (with_loss && words > 0) all.emplace_back("valid_loss", loss / words);
    return all;
  }

  decltype(Evaluation::classes) by_type(std::span<const Index> rows) const {
    auto all = count(rows).by_class(types_);
    std::sort(all.begin(), all.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
    return all;
  }

  HtmlReport::Table worst() const { return worst_.table({"sentence", "entities", "predicted", "mistakes"}); }

 private:
  struct Outcome {
    std::int32_t type;
    bool predicted, wanted;
  };

  struct Judgement {
    std::size_t first_outcome = 0;
    std::size_t end_outcome = 0;
    double loss = 0;
    double words = 0;
  };

  static bool has(const std::vector<Chunk>& chunks, const Chunk& wanted) {
    const auto found =
        std::partition_point(chunks.begin(), chunks.end(), [&](const Chunk& own) { return own.first < wanted.first; });
    return found != chunks.end() && *found == wanted;
  }

  std::int32_t number_of(const std::string& type) {
    const auto [entry, is_new] = numbers_.try_emplace(type, static_cast<std::int32_t>(types_.size()));
    if (is_new) types_.push_back(type);
    return entry->second;
  }

  ClassCounts count(std::span<const Index> rows) const {
    ClassCounts counts;
    for (const Index row : rows) {
      for (std::size_t i = sentences_[row].first_outcome; i < sentences_[row].end_outcome; ++i)
        counts.add(outcomes_[i].type, outcomes_[i].predicted, outcomes_[i].wanted);
    }
    return counts;
  }

  std::vector<std::string> types_;
  std::map<std::string, std::int32_t> numbers_;
  std::vector<Outcome> outcomes_;
  std::vector<Judgement> sentences_;
  WorstExamples worst_;
};

}  // namespace halfstep::detail::tasks::tag_task
