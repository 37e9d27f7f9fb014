#pragma once

#include <halfstep/tasks/labels/ambiguous_labels.hpp>
#include <halfstep/tasks/labels/head.hpp>
#include <halfstep/tasks/recipe_version.hpp>

#include <numeric>

namespace halfstep::detail::tasks {

/// The head to train, and what it takes from the stored one.
struct HeadChoice {
  Head head{};
  /// For each output, the stored one that it starts from, or -1 for zeros. Empty for a new head.
  std::vector<Index> stored_rows{};
  /// A stored output to subtract from those: the log-odds of one of two classes are its logit less the other's.
  std::optional<Index> subtracted_row{};
};

/// Decides what a model is to predict, from its training labels, the options and the head that it has.
struct HeadChooser {
  const LabelSurvey& survey;
  std::vector<std::string> columns;
  const LabelOptions& options;
  const Head& stored;
  RecipeVersion version;
  /// For images: numbers name classes, and a head is kept only if the data has all of its classes. ImageNet's has a
  /// "goldfish" and a "tench" too, but data with only those two is not meant for all thousand.
  bool of_images;
  Log log;

  HeadChoice choose() const {
    require(std::set(columns.begin(), columns.end()).size() == columns.size(), "--label-column names a column twice");
    if (!options.separator.empty()) return for_listed_labels();
    const Problem problem = options.problem ? *options.problem : suited_problem();
    if (problem == Problem::single_label) return for_classes();
    require(!of_images || problem != Problem::multi_label, "for images, --task multi-label needs --label-separator");
    if (!options.problem) {
      log(message(continues() ? "The model was trained for --task " : "The labels suit --task ", problem_name(problem),
                  ", so that is used."));
    }
    require(!options.class_weights, "--class-weights needs --task classes, not ", problem_name(problem));
    require(options.class_names.empty(), "--class-names needs --task classes, not ", problem_name(problem));
    return for_columns(problem);
  }

 private:
  bool is_current() const { return version != RecipeVersion::first; }

  HeadChoice stored_as_it_is() const {
    HeadChoice choice{.head = stored, .stored_rows = std::vector<Index>(stored.labels.size())};
    std::iota(choice.stored_rows.begin(), choice.stored_rows.end(), 0);
    return choice;
  }

  /// If the stored head has all of the new one's labels, in any order.
  HeadChoice with_stored_rows(HeadChoice choice) const {
    const Classes known(stored.labels, options.exact);
    for (const std::string& name : choice.head.labels) {
      if (const auto row = known.find(name)) choice.stored_rows.push_back(*row);
    }
    if (choice.stored_rows.size() < choice.head.labels.size()) choice.stored_rows.clear();
    return choice;
  }

  bool continues() const {
    if (is_current()) return fits_columns(stored, columns, survey);
    return stored.problem != Problem::single_label && folded_names(columns) == folded_names(stored.labels);
  }

  /// One column holds classes unless it has numbers with fractions. Numbers from 0 to 1 are taken for probabilities.
  Problem suited_problem() const {
    if (of_images) return Problem::single_label;
    if (continues()) return stored.problem;
    if (columns.size() == 1 && is_current()) refuse_numbers_as_classes(survey);
    if (columns.size() == 1 && (survey.words > 0 || !survey.fractions)) return Problem::single_label;
    return survey.first_large ? Problem::regression : Problem::multi_label;
  }

  HeadChoice for_columns(Problem problem) const {
    if (continues() && problem == stored.problem) {
      HeadChoice choice = stored_as_it_is();
      const bool renames = columns.size() == 1 && (stored.labels[0] == "LABEL_0" || folded_name(columns[0]) != "label");
      if (renames && is_current()) choice.head.labels = columns;
      return choice;
    }
    HeadChoice choice{.head = {.labels = columns, .problem = problem}};
    if (!is_current() || problem != Problem::multi_label || stored.problem != Problem::single_label) return choice;
    // Soft labels for the classes that the model has.
    choice.stored_rows = places_among(columns, stored.labels);
    if (columns.size() > 1 || stored.labels.size() != 2) return choice;
    const Classes classes(stored.labels, false, stored.numbered_names(options));
    std::optional<std::int32_t> positive = classes.find(columns[0]);
    if (!positive && classes.find("0")) positive = classes.find("1");
    if (!positive) return choice;
    choice.stored_rows = {*positive};
    choice.subtracted_row = 1 - *positive;
    return choice;
  }

  HeadChoice for_listed_labels() const {
    require(columns.size() == 1, "--label-separator takes one --label-column");
    require(options.problem.value_or(Problem::multi_label) == Problem::multi_label && !options.class_weights,
            "--label-separator gives each example several labels, so it needs --task multi-label, and no "
            "--class-weights");
    require(!survey.spellings.empty(), "no training row has a label");
    require(options.problem || stored_has_all(options.class_names, stored.labels),
            "the model was trained on lists of other labels; give --label-separator '", options.separator,
            "' if these are lists too, or else --task");
    if (!options.exact) {
      refuse_joined_labels(survey);
      refuse_gaps_and_slips(survey);
    }
    HeadChoice choice{.head = {.labels = named_classes(), .problem = Problem::multi_label}};
    choice.head.numbered = !options.class_names.empty();
    if (stored.problem == Problem::multi_label && choice.head.numbered) {
      choice = with_stored_rows(std::move(choice));
    } else if (stored.problem == Problem::multi_label && stored_has_all({}, choice.head.labels)) {
      choice = stored_as_it_is();
    }
    choice.head.separator = options.separator;
    return choice;
  }

  HeadChoice for_classes() const {
    require(columns.size() == 1, "--task classes takes one --label-column");
    if (is_current() && !options.exact && !options.problem) {
      refuse_joined_labels(survey);
      refuse_gaps_and_slips(survey);
    }
    HeadChoice choice{.head = {.labels = named_classes(), .numbered = !options.class_names.empty()}};
    const std::vector<std::string>& found = choice.head.labels;
    require(found.size() > 1, "every training row has the label '", found[0], "': there is nothing to tell apart");
    const bool zero_and_one = found == std::vector<std::string>{"0", "1"};
    if (is_current() && zero_and_one && stored.problem == Problem::multi_label && stored.labels.size() == 1)
      choice.stored_rows = {-1, 0};
    if (stored.problem != Problem::single_label) return choice;
    if (!options.class_names.empty()) return with_stored_rows(std::move(choice));
    if (stored_has_all({}, found)) return stored_as_it_is();

    // The labels may be the numbers of the stored classes. Nobody has said that these numbers mean what the model's
    // names do, so the head is kept without them.
    const bool by_number =
        found.size() == stored.labels.size() && !any_is_number(stored.labels) && stored_has_all(stored.labels, found);
    if (by_number && !is_current()) return stored_as_it_is();
    if (by_number && stored.numbered && std::all_of(found.begin(), found.end(), as_integer))
      choice.stored_rows = stored_as_it_is().stored_rows;
    return choice;
  }

  std::vector<std::string> named_classes() const {
    const std::vector<std::string>& given = options.class_names;
    require(std::set(given.begin(), given.end()).size() == given.size(), "--class-names names a class twice");
    return given.empty() ? class_names(survey, options.exact, log) : given;
  }

  /// Whether each training label is a stored class, if numbers stand for `numbered`.
  bool stored_has_all(const std::vector<std::string>& numbered, const std::vector<std::string>& found) const {
    const Classes known(stored.labels, options.exact, numbered);
    const auto is_known = [&](const auto& entry) { return known.find(entry.first).has_value(); };
    return (!of_images || found.size() == stored.labels.size()) &&
           std::all_of(survey.spellings.begin(), survey.spellings.end(), is_known);
  }
};

}  // namespace halfstep::detail::tasks
