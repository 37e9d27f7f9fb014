#pragma once

#include <halfstep/data/epoch_order.hpp>
#include <halfstep/tasks/identity.hpp>
#include <halfstep/tasks/labels/classifier_job.hpp>
#include <halfstep/tasks/labels/strata.hpp>
#include <halfstep/tasks/texts/rows.hpp>

namespace halfstep::detail::tasks::text_task {

inline void add_row(Fingerprint& fingerprint, const Row& row) {
  fingerprint.add(row.text, row.second_text, row.labels, row.tokens ? row.tokens->ids : std::vector<std::int32_t>{});
}

/// Texts in files or in memory, and what one pass shows of them.
class TextSource final : public LabelledSource {
 public:
  /// Up to this, rows are tokenized once and held in memory. Their tokens take about as much again.
  static constexpr std::size_t most_bytes_in_memory = std::size_t{64} << 20;

  TextSource(const std::vector<std::string>& paths, const TextClassificationOptions& options,
             const AnyTextConfig& config, bool has_labels)
      : TextSource(options, has_labels) {
    inputs = expand_paths(paths);
    if (inputs.size() > paths.size())
      options.log(message(inputs.size(), " files, from ", inputs.front().string(), " to ", inputs.back().string()));
    const WantedColumns wanted{.options = options, .remembered = remembered_columns(config), .labelled = labelled};
    files_.emplace(inputs, wanted, config, [&](const Row& row) { note(row, options); });
    require(size() > 0, paths[0], paths.size() > 1 ? " and the others have" : " has", " no rows to use");
    skipped = files_->skipped;
    has_groups = files_->has_groups;
    class_names = files_->class_names;
    other_columns = files_->other_columns;
    columns = *files_->columns;
    has_pairs = !columns.pair.empty();
    label_columns = columns.labels;
    for (std::size_t i = 0; labelled && i < options.label_columns.size(); ++i)
      label_columns[i] = first_name(options.label_columns[i]);

    const Head stored{.labels = config.labels, .problem = config.problem};
    if (labelled && !label_options_.problem && config.problem == Problem::regression &&
        fits_columns(stored, label_columns, survey))
      label_options_.problem = Problem::regression;
  }

  TextSource(std::vector<Row> rows, const TextClassificationOptions& options, bool pairs)
      : TextSource(options, !rows.empty() && !rows[0].labels.empty()) {
    given_ = std::move(rows);
    for (const Row& row : given_) note(row, options);
    has_pairs = pairs;
    label_columns = {"label"};
  }

  Index size() const override { return size_; }
  /// Of a labelled row: roughly in tokens, up to 255.
  Index size_of(Index row) const { return sizes_[row]; }
  Row operator[](Index row) const { return files_ ? (*files_)[row] : given_[row]; }

  /// Calls take(number in the source, row) in the selection's order.
  void for_each(const Selection& examples, const std::function<void(Index, Row)>& take) const {
    if (!files_ || (examples.rows && !std::is_sorted(examples.rows->begin(), examples.rows->end()))) {
      for (Index i = 0; i < examples.size(); ++i) take(examples[i], (*this)[examples[i]]);
      return;
    }
    Index number = 0;
    Index taken = 0;
    files_->for_each([&](Row row) {
      if (taken < examples.size() && examples[taken] == number) {
        ++taken;
        take(number, std::move(row));
      }
      ++number;
    });
  }

  void for_each_label(const Selection& examples, const TakeLabels& take) const override {
    for_each(examples, [&](Index number, const Row& row) { take(number, row.labels, [&] { return row.place; }); });
  }

  void for_each_identity(const Selection& examples, const std::function<void(std::uint64_t)>& take) const override {
    for_each(examples, [&](Index /*number*/, const Row& row) { take(identity_of(row)); });
  }

  std::vector<SplitKey> split_keys(const Selection& examples) const override {
    Strata strata(survey, label_options_);
    std::vector<SplitKey> keys;
    keys.reserve(examples.size());
    for_each(examples, [&](Index /*number*/, const Row& row) {
      const std::uint64_t group =
          splits_by_column ? split_group_of(row.split_group, split_by_, row.place) : identity_of(row);
      keys.push_back({.group = group, .stratum = strata(row.labels)});
    });
    return keys;
  }

  std::string describe(Index number) const override {
    const Row row = (*this)[number];
    return message(row.place, ": ", excerpt(row.text), has_pairs ? " | " + excerpt(row.second_text) : "");
  }

  Partition first_recipe_partition(double share, std::uint64_t seed) const override {
    const Index held = std::lround(share * static_cast<double>(size()));
    const EpochOrder order(size(), true, seed, -1, 1, size());
    Partition rows;
    for (Index i = 0; i < size(); ++i) (i < held ? rows.valid : rows.train).push_back(order[i]);
    return rows;
  }

  bool fits_in_memory() const { return leading_rows == size(); }

  ColumnNames columns;
  bool has_pairs = false;
  bool has_groups = false;
  Index longest_record = 0;  ///< Of those that are tokenized already.
  Index leading_rows = 0;    ///< So many fit in memory.
  Tally empty_texts;
  Fingerprint fingerprint;

 private:
  TextSource(const TextClassificationOptions& options, bool has_labels)
      : label_options_(options.labels), split_by_(options.split_by) {
    splits_by_column = !split_by_.empty();
    labelled = has_labels;
    survey = LabelSurvey(options.labels.separator);
  }

  /// Beside its text. This decides which rows a new vocabulary is made from, so stored runs depend on it.
  static constexpr std::size_t bytes_in_row = 368;

  static ColumnNames remembered_columns(const AnyTextConfig& config) {
    const TaskSettings& settings = config.task_settings;
    ColumnNames names{.text = recorded(settings, "text_column"), .pair = recorded(settings, "pair_column")};
    if (const std::string label = recorded(settings, "label_column"); !label.empty()) {
      names.labels = {label};
    } else if (config.problem != Problem::single_label && recorded(settings, "label_separator").empty()) {
      names.labels = config.labels;
    }
    return names;
  }

  static std::uint64_t identity_of(const Row& row) {
    if (row.tokens) return Identity().add_bytes(std::as_bytes(std::span(row.tokens->ids))).value();
    return Identity().add_text(row.text).add_text(row.second_text).value();
  }

  void note(const Row& row, const TextClassificationOptions& options) {
    const Index tokens = row.tokens ? std::ssize(row.tokens->ids) : 0;
    require(tokens <= options.max_length.value_or(tokens), row.place, " has ", tokens,
            " tokens, and --max-length cannot cut tokenized records");
    longest_record = most(longest_record, tokens);
    const std::size_t characters = row.text.size() + row.second_text.size();
    ++size_;
    bytes_ += bytes_in_row + characters + 8 * tokens;
    if (bytes_ <= most_bytes_in_memory) ++leading_rows;
    if (!labelled) return;
    sizes_.push_back(static_cast<std::uint8_t>(least(row.tokens ? tokens : static_cast<Index>(characters / 4), 255)));
    survey.add(row.labels, [&] { return row.place; });
    add_row(fingerprint, row);
    if (!row.tokens && trim_invisible(row.text).empty()) empty_texts.add(row.place);
  }

  LabelOptions label_options_;
  std::string split_by_;
  std::optional<Rows> files_;
  std::vector<Row> given_;
  Index size_ = 0;
  std::vector<std::uint8_t> sizes_;
  std::size_t bytes_ = 0;
};

}  // namespace halfstep::detail::tasks::text_task
