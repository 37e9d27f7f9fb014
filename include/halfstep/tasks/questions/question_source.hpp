#pragma once

#include <halfstep/numeric/random.hpp>
#include <halfstep/tasks/examples.hpp>
#include <halfstep/tasks/identity.hpp>
#include <halfstep/tasks/questions/options.hpp>
#include <halfstep/tasks/questions/question_files.hpp>
#include <halfstep/tasks/records.hpp>
#include <halfstep/tasks/tally.hpp>

#include <variant>

namespace halfstep::detail::tasks::question_task {

/// Questions in files or in memory. The files are read again for each use, as Natural Questions is larger than most
/// memories. Each tokenized record counts as a question.
class QuestionSource final : public ExampleSource {
 public:
  using TakeRecord = std::function<void(const std::string& place, const TfExample& record)>;

  QuestionSource(const std::vector<std::string>& paths, const QuestionAnsweringOptions& options, bool has_labels)
      : split_by_(options.split_by) {
    labelled = has_labels;
    splits_by_column = !split_by_.empty();
    inputs = expand_paths(paths);
    const Spools spools;
    Tally faults;
    std::function<void(std::string_view)> skip;
    // Each row that is to be predicted must get its line.
    if (options.skip_faulty && labelled) skip = [&](std::string_view fault) { faults.add(fault); };
    for (const auto& path : inputs) {
      const DataFile file = unpack_if_compressed({path, spools.data}, spools.data);
      if (holds_records(file)) {
        files_.emplace_back(RecordShard(file, spools));
        record_file_ = file.name();
        continue;
      }
      const QuestionFile questions(file, spools, options, skip);
      questions.add_other_columns(other_columns);
      files_.emplace_back(questions);
    }
    skipped = faults.count();
    faults.report(options.log, "Rows left out");
    survey();
    require(size() > 0, paths[0], " has no questions");
  }

  explicit QuestionSource(std::vector<Question> questions) : given_(std::move(questions)) { survey(); }

  Index size() const override { return size_; }
  bool natural() const { return natural_.value_or(false); }

  /// In the files' order, which a selection of questions always has.
  void for_each(const Selection& examples, const TakeQuestion& take, const TakeRecord& take_record = {}) const {
    if (!take_record) require_text();
    Index number = 0;
    Index taken = 0;
    const auto is_selected = [&] {
      const bool selected = taken < examples.size() && examples[taken] == number;
      ++number;
      taken += selected ? 1 : 0;
      return selected;
    };
    read_all(
        [&](Question question) {
          if (is_selected()) take(std::move(question));
        },
        [&](const std::string& place, const TfExample& record) {
          if (is_selected()) take_record(place, record);
        });
  }

  void for_each_identity(const Selection& examples, const std::function<void(std::uint64_t)>& take) const override {
    for (Index i = 0; i < examples.size(); ++i) take(identities_[examples[i]]);
  }

  /// Whole passages are held out, since questions on one passage give each other away.
  std::vector<SplitKey> split_keys(const Selection& examples) const override {
    require_text();
    std::vector<SplitKey> keys;
    if (splits_by_column) {
      for_each(examples, [&](const Question& question) {
        keys.push_back({.group = split_group_of(question.split_group, split_by_, question.name()), .stratum = 0});
      });
      return keys;
    }
    for (Index i = 0; i < examples.size(); ++i) keys.push_back({.group = passages_[examples[i]], .stratum = 0});
    return keys;
  }

  Partition first_recipe_partition(double share, std::uint64_t seed) const override {
    Partition rows;
    Index number = 0;
    const auto take = [&](const Question& question) {
      const bool usable = question.fault.empty() && !question.was_faulty_in_first_recipe;
      const bool held = usable && seeded(seed, "hold out").fork(*question.passage).uniform(0) < share;
      (held ? rows.valid : rows.train).push_back(number++);
    };
    read_all(take, {});
    return rows;
  }

 private:
  void require_text() const {
    require(record_file_.empty(), record_file_,
            ": tokenized records have no text to score or to answer with, so they serve only --train");
  }

  void read_all(const TakeQuestion& take, const TakeRecord& take_record) const {
    for (const Question& question : given_) take(question);
    for (const auto& file : files_) {
      if (const auto* text = std::get_if<QuestionFile>(&file)) {
        text->for_each(labelled, take);
        continue;
      }
      const auto& records = std::get<RecordShard>(file);
      records.for_each(
          [&](std::size_t number, const TfExample& record) { take_record(records.place(number), record); });
    }
  }

  void survey() {
    const auto note = [&](bool is_natural, const std::string& place, Identity passage, std::string_view question) {
      require(natural_.value_or(is_natural) == is_natural, place,
              ": SQuAD and Natural Questions cannot be mixed in one run");
      natural_ = is_natural;
      ++size_;
      if (!labelled) return;
      passages_.push_back(passage.value());
      identities_.push_back(passage.add_text(question).value());
    };
    read_all(
        [&](const Question& question) {
          note(question.document.has_value(), question.name(), Identity().add_text(*question.passage), question.text);
        },
        [&](const std::string& place, const TfExample& record) {
          note(record.features.contains("answer_types"), place, Identity().add_text(place), "");
        });
  }

  std::string split_by_;
  std::vector<std::variant<QuestionFile, RecordShard>> files_;
  std::vector<Question> given_;
  std::string record_file_;  // One that is tokenized, if any is.
  std::optional<bool> natural_;
  Index size_ = 0;
  // Of labelled questions.
  std::vector<std::uint64_t> passages_;
  std::vector<std::uint64_t> identities_;
};

}  // namespace halfstep::detail::tasks::question_task
