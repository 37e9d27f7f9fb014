#pragma once

#include <halfstep/tasks/npy_file.hpp>
#include <halfstep/tasks/submission.hpp>

#include <set>

namespace halfstep::detail::tasks {

/// Where predictions go, and what they hold.
struct PredictionTarget {
  std::filesystem::path folder;
  std::string stem = "predictions";
  bool all_scores = false;
  bool logits = false;
  const SampleSubmission* sample = nullptr;

  /// Whether the table has a column for each of so many outputs.
  bool has_columns(Index outputs) const {
    return outputs <= 1000 || all_scores || logits || (sample != nullptr && sample->needs_all_scores());
  }
};

/// What a prediction has beside the keys of its line.
struct PredictionExtras {
  std::span<const double> scores{};
  std::span<const float> logits{};
  std::span<const float> embedding{};
  /// Why there is no prediction. Only the JSON has it, so that the table's columns stay the same.
  std::string error{};
};

/// Writes objects with the same keys to a .jsonl and a .csv file, and to the files that go with those.
class PredictionFiles {
 public:
  /// The table has a further column for each of `score_names`.
  PredictionFiles(PredictionTarget target, Index examples, std::vector<std::string> score_names = {})
      : target_(std::move(target)),
        examples_(examples),
        score_names_(std::move(score_names)),
        lines_(target_.folder / (target_.stem + ".jsonl")),
        table_(target_.folder / (target_.stem + ".csv")) {}

  void add(ReportJson prediction, const PredictionExtras& extras = {}) {
    if (!std::exchange(has_header_, true)) write_header(prediction);
    std::vector<std::string> cells;
    for (const auto& [key, value] : prediction.get_ref<const ReportJson::object_t&>())
      cells.push_back(csv_field(value.is_string() ? harmless(plain_text(value)) : plain_text(value)));
    for (std::size_t i = 0; i < score_names_.size(); ++i)
      cells.push_back(extras.error.empty() ? score_text(target_.logits ? extras.logits[i] : extras.scores[i]) : "");
    table_.write(joined(cells, ",") + "\n");

    if (target_.sample)
      answers_.add(extras.error.empty() ? target_.sample->cells(prediction, extras.scores)
                                        : std::vector<std::string>{});
    if (!extras.embedding.empty()) {
      if (!embeddings_) embeddings_.emplace(target_.folder / "embeddings.npy", examples_, std::ssize(extras.embedding));
      embeddings_->add(extras.embedding);
    }
    if (!extras.error.empty()) prediction["error"] = extras.error;
    for (const float logit : extras.logits) prediction["logits"].push_back(rounded(logit, 9));
    lines_.write(prediction.dump() + "\n");
  }

  void commit() {
    lines_.commit();
    table_.commit();
    if (embeddings_) embeddings_->commit();
    if (target_.sample) target_.sample->write(target_.folder / "submission.csv", answers_);
  }

 private:
  /// A class may have the name of a key, or of another class.
  void write_header(const ReportJson& prediction) {
    std::vector<std::string> names;
    for (const auto& entry : prediction.get_ref<const ReportJson::object_t&>()) names.push_back(entry.first);
    std::set<std::string> taken(names.begin(), names.end());
    for (std::string name : score_names_) {
      while (!taken.insert(name).second) name.insert(0, "score_");
      names.push_back(csv_field(harmless(name)));
    }
    table_.write(joined(names, ",") + "\n");
  }

  static std::string harmless(const std::string& text) { return is_formula(trim(text)) ? "'" + text : text; }

  /// Whether a spreadsheet would run it. A number calls nothing, and neither does an id such as "-Kq3_a", which has
  /// to stay as it is to be joined on.
  static bool is_formula(std::string_view text) {
    constexpr std::string_view in_ids = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    const bool number = text.find_first_not_of("0123456789.", 1) == std::string_view::npos;
    const bool id = text.find_first_not_of(in_ids) == std::string_view::npos;
    return text.find_first_of(number || id ? "=@" : "=@+-") == 0;
  }

  PredictionTarget target_;
  Index examples_;
  std::vector<std::string> score_names_;
  BufferedFile lines_;
  BufferedFile table_;
  std::optional<NpyFile> embeddings_;
  RecordSpool answers_;  // For the submission, whose order is the sample's.
  bool has_header_ = false;
};

}  // namespace halfstep::detail::tasks
