#pragma once

#include <halfstep/tasks/length_counts.hpp>
#include <halfstep/tasks/log_sums.hpp>
#include <halfstep/tasks/scored_set.hpp>
#include <halfstep/tasks/tags/tag_scorecard.hpp>
#include <halfstep/tasks/tags/tag_source.hpp>
#include <halfstep/tasks/tags/tag_windows.hpp>

namespace halfstep::detail::tasks::tag_task {

/// Sentences to tag.
class TagSet final : public ScoredSet {
 public:
  TagSet(const Selection& selected, const TagWindowCutter& cutter, TagList list) : list_(std::move(list)) {
    examples = selected;
    Fingerprint all;
    std::size_t words_in_turn = 0;
    for (Index row = 0; row < examples.size(); ++row) {
      const Sentence own = sentence(row);
      const std::vector<TagWindow> windows = cutter(own);
      windows_.add(windows);
      for (const TagWindow& window : windows) lengths_.add(std::ssize(window.ids));
      all.add(own.text, own.tags, examples.ignores_labels ? own.id.value_or("") : "");
      for (const Chunk& chunk : own.chunks()) {
        ++entities_;
        if (!list_.types.contains(chunk.type)) unknown_types.insert(chunk.type);
      }
      longest_ = most(longest_, std::ssize(own.words));
      words_in_turn += own.words.size() + 1;
      if (words_in_turn < most_words_in_turn && row + 1 < examples.size()) continue;
      turn_ends_.push_back(row + 1);
      words_in_turn = 0;
    }
    fingerprint = all.text();
  }

  Batch largest_batch(Index count) const override { return lengths_.largest_batch(count); }

  Index host_bytes(Index pass_size) const override {
    // A sentence's words, with their tags and tokens, as strings and as JSON.
    constexpr Index for_word = 512;
    const Index logits = pass_size * std::ssize(list_.names) * lengths_.longest() * Index{sizeof(float)};
    const Index in_turn = 3 * Index{most_words_in_turn * sizeof(WordGuess)} + for_word * longest_ + 2 * logits;
    return in_turn + (examples.ignores_labels ? 0
                                              : TagScorecard::bytes_for_sentence * examples.size() +
                                                    TagScorecard::bytes_for_entity * entities_);
  }

  void run_through(const Scorer& model, Index pass_size) override {
    run(model, pass_size, [](Index /*row*/, const TaggedSentence& /*tagged*/) {});
  }

  void score(const Scorer& model, Index pass_size) override {
    card_.clear();
    run(model, pass_size, [&](Index /*row*/, const TaggedSentence& tagged) { card_.add(tagged); });
  }

  std::vector<std::string> metric_names() const override {
    return {"f1", "entity_precision", "entity_recall", "macro_f1", "valid_loss"};
  }
  Metrics metrics(std::span<const Index> rows) const override { return card_.metrics(rows, unknown_types.empty()); }
  decltype(Evaluation::classes) by_class() const override { return card_.by_type(row_range(0, examples.size())); }
  HtmlReport::Table worst_examples() const override { return card_.worst(); }

  std::any predict(const Scorer& model, Index pass_size) override {
    std::vector<Tagging> all;
    run(model, pass_size, [&](Index /*row*/, const TaggedSentence& tagged) { all.push_back(tagged.tagging()); });
    return all;
  }

  void write_predictions(const Scorer& model, Index pass_size, const PredictionTarget& target) override {
    const auto fill = [&](PredictionFiles* files) {
      run(model, pass_size, [&](Index row, const TaggedSentence& tagged) {
        if (!files) return;
        ReportJson line = tagged.line(id_json(row, tagged.sentence.id));
        if (!examples.ignores_labels) line["true_tags"] = tagged.sentence.tags;
        add_group_and_fold(row, line);
        files->add(std::move(line));
      });
    };
    write_on_first<PredictionFiles>(model.context.replicas(), fill, target, examples.size());
  }

  std::string signature() const override { return fingerprint; }
  AnswerForm answer_form() const override { return {.key = "tags"}; }

  std::vector<ExampleId> ids(Index first, Index count) const override {
    std::vector<ExampleId> all;
    for (Index row = first; row < first + count; ++row) all.push_back(sentence(row).id);
    return all;
  }

  /// Those in the data that the model cannot give.
  std::set<std::string> unknown_types;

 private:
  /// About so many are tagged between two exchanges of the ranks.
  static constexpr std::size_t most_words_in_turn = std::size_t{1} << 17;

  /// The windows that wait for the model, and for each the first of its words among a rank's guesses.
  struct Pass {
    Batch batch;
    std::vector<std::pair<Index, std::vector<std::int32_t>>> places;
  };

  Sentence sentence(Index row) const { return examples.source_as<TagSource>()[examples[row]]; }

  /// Runs the model over all sentences, and shows each to `take` on every rank, in their order.
  void run(const Scorer& model, Index pass_size,
           const std::function<void(Index row, const TaggedSentence&)>& take) const {
    const ModeScope mode = model.context.evaluation();
    const Replicas& replicas = model.context.replicas();
    ScoringProgress progress(model.context, examples.size());
    Index first = 0;
    for (const Index end : turn_ends_) {
      const Replicas::Share own = replicas.share(end - first);
      const std::vector<WordGuess> guesses =
          replicas.gather([&] { return guess(model, first + own.first, own.count, pass_size, progress); });
      on_all(replicas, [&] {
        std::span<const WordGuess> rest = guesses;
        for (Index row = first; row < end; ++row) {
          const Sentence next = sentence(row);
          take(row, {.sentence = next, .guesses = rest.first(next.words.size()), .list = list_});
          rest = rest.subspan(next.words.size());
        }
      });
      first = end;
    }
  }

  std::vector<WordGuess> guess(const Scorer& model, Index first, Index count, Index pass_size,
                               ScoringProgress& progress) const {
    std::vector<WordGuess> guesses;
    std::vector<std::int32_t> wanted;
    Pass pass;
    for (Index row = first; row < first + count; ++row) {
      const Sentence own = sentence(row);
      const Index first_word = std::ssize(guesses);
      guesses.insert(guesses.end(), own.words.size(), {.tag = list_.outside()});
      const std::vector<std::int32_t> targets = list_.encode(own.chunks(), std::ssize(own.words));
      wanted.insert(wanted.end(), targets.begin(), targets.end());
      std::vector<TagWindow> windows;
      windows_.read(row, 1, [&](Unpacker& record) { record(windows); });
      for (Index part = 0; part < std::ssize(windows); ++part) {
        pass.batch.ids.push_back(std::move(windows[part].ids));
        pass.batch.keys.push_back({.example = examples[row], .part = part});
        pass.places.emplace_back(first_word + windows[part].first_word, std::move(windows[part].positions));
        if (std::ssize(pass.places) == pass_size) run_pass(model, std::exchange(pass, {}), wanted, guesses);
      }
      progress.reach(row);
    }
    if (!pass.places.empty()) run_pass(model, pass, wanted, guesses);
    return guesses;
  }

  void run_pass(const Scorer& model, const Pass& pass, const std::vector<std::int32_t>& wanted,
                std::vector<WordGuess>& guesses) const {
    const Outputs outputs = model.run(pass.batch);
    const std::size_t width = list_.names.size();
    std::span<const float> rest = outputs.logits;
    for (std::size_t i = 0; i < pass.places.size(); ++i) {
      const std::span window = rest.first(width * pass.batch.ids[i].size());
      rest = rest.subspan(window.size());
      require_finite(window, model, [&] {
        return examples.source_as<TagSource>()[pass.batch.keys[i].example].place + ": the logits";
      });
      Index word = pass.places[i].first;
      for (const std::int32_t position : pass.places[i].second) {
        if (position >= 0) guesses[word] = guess_from(window.subspan(position * width, width), wanted[word]);
        ++word;
      }
    }
  }

  static WordGuess guess_from(std::span<const float> logits, std::int32_t wanted) {
    const double total = log_sum_exp(logits);
    const auto best = std::max_element(logits.begin(), logits.end());
    return {.tag = static_cast<std::int32_t>(best - logits.begin()),
            .probability = static_cast<float>(std::exp(*best - total)),
            .loss = wanted < 0 ? -1 : static_cast<float>(total - logits[wanted])};
  }

  TagList list_;
  RecordSpool windows_;
  LengthCounts lengths_;
  std::vector<Index> turn_ends_;
  Index longest_ = 0;  // In words.
  Index entities_ = 0;
  TagScorecard card_;
};

}  // namespace halfstep::detail::tasks::tag_task
