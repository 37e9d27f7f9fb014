#pragma once

#include <halfstep/io/load_report.hpp>
#include <halfstep/models/load_options.hpp>
#include <halfstep/ops/losses.hpp>
#include <halfstep/tasks/labels/classifier_set.hpp>
#include <halfstep/tasks/labels/file_class_names.hpp>
#include <halfstep/tasks/labels/imbalance.hpp>
#include <halfstep/tasks/labels/last_layer.hpp>
#include <halfstep/tasks/labels/missing_labels.hpp>

// What classifying texts and classifying images share.
namespace halfstep::detail::tasks {

/// Examples that have label cells.
class LabelledSource : public ExampleSource {
 public:
  using TakeLabels = std::function<void(Index row, const LabelCells& cells, const GetPlace& place)>;
  /// In the selection's order. `row` is the number in the source.
  virtual void for_each_label(const Selection& examples, const TakeLabels& take) const = 0;

  /// Where an example is, and the start of its text if it has one.
  virtual std::string describe(Index row) const = 0;

  LabelSurvey survey;  ///< Of all rows.
  std::vector<std::string> label_columns;
  std::vector<std::string> class_names;  ///< If the files say what their numbers stand for.
};

/// The head of a classifier: choosing it, its first weights, and its units.
class ClassifierJob : public Job {
 public:
  std::optional<Verdicts> review(Network& network, const Inputs& inputs, std::span<const Index> rows,
                                 Index pass_size) const override {
    if (head_.problem != Problem::single_label && head_.labels.size() > 1) return std::nullopt;
    const ModeScope mode = network.context.evaluation();
    Scores scores(head_, {});
    Targets targets;
    for (Index first = 0; first < std::ssize(rows); first += pass_size) {
      const Batch batch = inputs.batch(rows.subspan(first, least(pass_size, std::ssize(rows) - first)), 0);
      scores.add(network.run(batch).logits, batch.classes, first, network.precision);
      targets.classes.insert(targets.classes.end(), batch.classes.begin(), batch.classes.end());
      targets.values.insert(targets.values.end(), batch.values.begin(), batch.values.end());
    }
    Scorecard card(head_, targets, of_images_);
    card.add(scores);
    return card.verdicts();
  }

  void adopt(ScoredSet& set) override { static_cast<ClassifierSet&>(set).scale = &scale_; }
  TargetScale output_scale() const override { return scale_; }

 protected:
  ClassifierJob(LabelOptions options, Head stored, bool skip_faulty, bool of_images)
      : label_options_(std::move(options)),
        head_(std::move(stored)),
        skip_faulty_(skip_faulty),
        of_images_(of_images) {}

  /// The name of the layer that gives the outputs.
  virtual std::string last_layer() const = 0;
  virtual bool last_layer_has_bias() const { return true; }

  /// Sets `head_` for these examples, and returns those of them that have a label.
  Selection choose_head(const Selection& all, const Preparation& run) {
    const auto& source = all.source_as<LabelledSource>();
    const bool current = run.version != RecipeVersion::first;
    const MissingLabels missing =
        current ? MissingLabels::in_training(source.survey, source.label_columns, label_options_, head_, skip_faulty_)
                : MissingLabels();
    Selection examples = without(missing, all, "Training");
    // The first recipe counted the rows that it held out too.
    const Selection& surveyed = all.whole ? *all.whole : examples;
    const LabelSurvey survey = current && examples.rows ? survey_of(surveyed, missing) : source.survey;

    const HeadChooser chooser{.survey = survey,
                              .columns = source.label_columns,
                              .options = label_options_,
                              .stored = head_,
                              .version = run.version,
                              .of_images = of_images_,
                              .log = log};
    choice_ = with_file_class_names(chooser.choose(), chooser, source.class_names);
    head_ = choice_.head;
    const TargetEncoder encoder = target_encoder(source, run.version);
    encoder.check(survey);
    const auto rows = static_cast<double>(survey.rows);
    const double smoothing = label_options_.smoothing;
    require(smoothing >= 0 && smoothing < 1, "--label-smoothing must be at least 0 and below 1, but is ", smoothing);
    require(smoothing == 0 || head_.problem != Problem::regression, "--label-smoothing is not for --task regression");
    loss_options_.label_smoothing = smoothing;
    if (head_.problem == Problem::regression) {
      scale_ = TargetScale(encoder.by_output(survey.means), encoder.by_output(survey.squares), rows);
      if (!last_layer_has_bias()) scale_ = scale_.about_zero();
      return examples;
    }
    const std::vector<double> frequencies = encoder.frequencies(survey);
    if (label_options_.class_weights) loss_options_.class_weights = inverse_frequencies(frequencies);
    if (current && !label_options_.class_weights && last_layer_has_bias())
      prior_ = prior_logits(frequencies, rows, head_.problem);
    if (current) rate_factor_ = rate_factor(frequencies, rows, head_.problem);
    if (head_.problem == Problem::single_label) log("The classes: " + first_few(head_.labels));
    return examples;
  }

  /// A set with its examples and targets, to which the task adds the inputs.
  std::unique_ptr<ClassifierSet> start_set(const Selection& all, const Preparation& run) const {
    auto set = std::make_unique<ClassifierSet>(head_, of_images_, scale_);
    set->examples = all;
    if (all.ignores_labels) return set;
    const auto& source = all.source_as<LabelledSource>();
    set->describe = [&source](Index row) { return source.describe(row); };
    if (run.version != RecipeVersion::first) {
      const auto missing = MissingLabels::in_evaluation(source.survey, label_options_, head_, skip_faulty_);
      set->examples = without(missing, all, "Validation");
      set->left_out = all.size() - set->examples.size();
    }
    set->targets = targets_of(set->examples, run.version);
    return set;
  }

  TargetEncoder target_encoder(const LabelledSource& source, RecipeVersion version) const {
    Head head = head_;
    head.numbered |= version == RecipeVersion::first;
    LabelOptions options = label_options_;
    if (options.class_names.empty() && knows_class_names(head, source.class_names, options.exact))
      options.class_names = source.class_names;
    // An image has one cell, which then names one of the labels.
    if (of_images_ && head.problem == Problem::multi_label && options.separator.empty()) options.separator = "\n";
    return {head, source.label_columns, options};
  }

  /// In the targets' own units.
  Targets targets_of(const Selection& examples, RecipeVersion version) const {
    const auto& source = examples.source_as<LabelledSource>();
    const TargetEncoder encoder = target_encoder(source, version);
    Targets targets;
    source.for_each_label(examples, [&](Index /*row*/, const LabelCells& cells, const GetPlace& place) {
      encoder.append(cells, place, targets);
    });
    return targets;
  }

  /// `read` loads the stored weights; without it the model is new.
  void start_weights(Network& network, const std::function<LoadReport(const LoadOptions&)>& read) const {
    const LastLayer layer(network.parameters(), last_layer());
    bool is_new = true;
    if (!read) {
      initialize(runtime_of(network.context), network.parameters());
    } else if (choice_.subtracted_row) {
      read({.head_rows = {*choice_.subtracted_row}});
      const OutputLayer other = layer.values();
      read({.head_rows = choice_.stored_rows});
      layer.subtract(other);
      is_new = false;
    } else {
      const std::vector<std::string> fresh = read({.head_rows = choice_.stored_rows}).fresh;
      is_new = std::count(fresh.begin(), fresh.end(), last_layer() + ".weight") > 0;
    }
    if (!is_new) layer.rescale(scale_.inverse());
    if (is_new && !prior_.empty()) layer.set_bias(prior_);
  }

  /// Runs `write` while the last layer gives the targets' own units.
  void in_own_units(Network& network, const std::function<void()>& write) const {
    const LastLayer layer(network.parameters(), last_layer());
    layer.rescale(scale_);
    try {
      write();
    } catch (...) {
      layer.rescale(scale_.inverse());
      throw;
    }
    layer.rescale(scale_.inverse());
  }

  /// In its targets' own units, a stored regression in 16 bits could not tell 2005 from 2011. So its last layer is
  /// brought to units like those of training, from all the digits that its file has.
  void keep_digits(Network& network, const std::function<OutputLayer()>& read_stored) {
    const ParameterList parameters = network.parameters();
    const bool narrow = parameters.back().type().digits < NumberTraits<float>::digits;
    if (head_.problem != Problem::regression || !scale_.changes_nothing() || !narrow) return;
    const OutputLayer stored = read_stored();
    const std::size_t inputs = stored.weight.size() / stored.bias.size();
    std::vector<double> squares(stored.bias.size());
    for (std::size_t i = 0; i < stored.weight.size(); ++i) squares[i / inputs] += std::pow(stored.weight[i], 2);
    scale_ = TargetScale({stored.bias.begin(), stored.bias.end()}, squares, 1);
    LastLayer(parameters, last_layer()).assign_scaled(stored, scale_.inverse());
  }

  void require_stored_head(const std::string& model, const char* lack) const {
    require(head_.labels.size() >= (head_.problem == Problem::single_label ? 2U : 1U), model, lack, ": give --train");
    require(label_options_.problem.value_or(head_.problem) == head_.problem, model, " was trained for --task ",
            problem_name(head_.problem), ": give --train to change that");
  }

  std::string describe_head() const {
    const char* kind = head_.problem == Problem::single_label ? " classes"
                       : head_.labels.size() == 1             ? " output"
                                                              : " outputs";
    return message(head_.labels.size(), kind);
  }

  std::map<std::string, std::string> head_settings() const {
    Fingerprint names;
    for (const std::string& name : head_.labels) names.add(name);
    std::map<std::string, std::string> settings{
        {"task", problem_name(head_.problem)},
        {"outputs", message(describe_head(), " with the checksum ", names.checksum())},
        {"class_weights", label_options_.class_weights ? "yes" : "no"}};
    if (label_options_.smoothing > 0) settings["label_smoothing"] = message(label_options_.smoothing);
    return settings;
  }

  LabelOptions label_options_;
  Head head_;
  CrossEntropyOptions loss_options_;
  TargetScale scale_;
  double rate_factor_ = 1;    // For a pretrained text encoder, if some labels are rare.
  std::vector<float> prior_;  // A new last layer's bias, if some labels are rare.

 private:
  static std::string first_few(const std::vector<std::string>& names) {
    constexpr Index shown = 10;
    return quoted_list({names.begin(), names.begin() + least(shown, std::ssize(names))}) +
           (std::ssize(names) > shown ? " and more" : "");
  }

  LabelSurvey survey_of(const Selection& examples, const MissingLabels& missing) const {
    LabelSurvey survey(label_options_.separator);
    const auto add = [&](Index /*row*/, const LabelCells& cells, const GetPlace& place) {
      const bool has_none = cells[0].empty() && label_options_.separator.empty();
      if (!has_none && !missing(cells)) survey.add(cells, place);
    };
    examples.source_as<LabelledSource>().for_each_label(examples, add);
    return survey;
  }

  Selection without(const MissingLabels& missing, const Selection& all, const char* part) const {
    const auto& source = all.source_as<LabelledSource>();
    if (!missing.may_occur_in(source.survey)) return all;
    std::vector<Index> kept;
    Tally left_out;
    source.for_each_label(all, [&](Index row, const LabelCells& cells, const GetPlace& place) {
      if (missing(cells)) {
        left_out.add(place() + ": '" + joined(cells, "', '") + "'");
      } else {
        kept.push_back(row);
      }
    });
    require(!kept.empty(), part, " rows without a label, which are all of them: ", left_out.text());
    left_out.report(log, message(part, " rows that are marked as having no label, and so are left out").c_str());
    return all.with(std::move(kept));
  }

  HeadChoice choice_;
  bool skip_faulty_;
  bool of_images_;
};

}  // namespace halfstep::detail::tasks
