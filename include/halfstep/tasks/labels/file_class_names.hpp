#pragma once

#include <halfstep/tasks/labels/head_choice.hpp>

// A Parquet file of `datasets` says which class each number stands for. --class-names overrides that.
namespace halfstep::detail::tasks {

/// Adds a file's names, if it has any, to those of the earlier files.
inline void agree_on_class_names(std::vector<std::string>& earlier, const std::vector<std::string>& own,
                                 const std::string& file) {
  if (earlier.empty()) earlier = own;
  require(own.empty() || own == earlier, file, " numbers its classes as ", quoted_list(own),
          ", but an earlier file as ", quoted_list(earlier));
}

/// The head for the numbers, with the files' names for its classes. A stored head that has these names is kept by
/// name, and any other as it would be without them.
inline HeadChoice with_file_class_names(HeadChoice by_number, const HeadChooser& chooser,
                                        const std::vector<std::string>& names) {
  const bool has_classes = by_number.head.problem == Problem::single_label || !by_number.head.separator.empty();
  if (names.empty() || !has_classes || !chooser.options.class_names.empty()) return by_number;
  if (std::set(names.begin(), names.end()).size() < names.size()) {
    chooser.log("The file gives two classes the same name, so they keep their numbers.");
    return by_number;
  }
  LabelOptions options = chooser.options;
  options.class_names = names;
  HeadChoice named = HeadChooser{.survey = chooser.survey,
                                 .columns = chooser.columns,
                                 .options = options,
                                 .stored = chooser.stored,
                                 .version = chooser.version,
                                 .of_images = chooser.of_images,
                                 .log = chooser.log}
                         .choose();
  if (named.stored_rows.empty() && by_number.head.labels.size() == names.size())
    named.stored_rows = std::move(by_number.stored_rows);
  return named;
}

/// Whether a head knows the files' classes by name. If not, only their numbers can tie them to it.
inline bool knows_class_names(const Head& head, const std::vector<std::string>& names, bool exact) {
  if (names.empty()) return false;
  const Classes classes(head.labels, exact);
  const auto is_known = [&](const std::string& name) { return classes.find(name).has_value(); };
  // Names such as 1 to 5 overlap with the numbers 0 to 4 by chance.
  return any_is_number(names) ? std::all_of(names.begin(), names.end(), is_known)
                              : std::any_of(names.begin(), names.end(), is_known);
}

}  // namespace halfstep::detail::tasks
