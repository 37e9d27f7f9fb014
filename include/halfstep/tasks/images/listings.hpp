#pragma once

#include <halfstep/tasks/images/image_list.hpp>
#include <halfstep/tasks/images/options.hpp>
#include <halfstep/tasks/labels/row_weights.hpp>
#include <halfstep/tasks/records.hpp>
#include <halfstep/tasks/tables.hpp>

// Tables that list image files, and Parquet and TFRecord files that hold images.
namespace halfstep::detail::tasks::image_task {

inline const std::vector<std::string> image_names{"image",     "image/encoded", "image_raw", "image_path", "path",
                                                  "file_name", "filename",      "filepath",  "file"};
inline const std::vector<std::string> label_names{"label",  "image/class/label", "labels",  "class", "category",
                                                  "target", "landmark_id",       "class_id"};

using SkipImage = std::function<void(std::string_view fault)>;

struct ListingSettings {
  const ImageClassificationOptions& options;
  bool labelled;
  std::string remembered_label;  ///< The column that the model was trained on. It counts where a file has it.
  SkipImage skip;
};

/// Text with `{column}`, or `{column[N]}` for one character of it.
class PathPattern {
 public:
  PathPattern(std::string_view pattern, const std::vector<std::string>& columns, const std::string& file) {
    for (std::size_t open = 0; (open = pattern.find('{')) != std::string_view::npos;) {
      const std::size_t close = pattern.find('}', open);
      require(close != std::string_view::npos, "--image-path has a { without a }");
      std::string_view name = pattern.substr(open + 1, close - open - 1);
      std::optional<std::size_t> character;
      if (const std::size_t n = name.size();
          n > 3 && name[n - 3] == '[' && std::isdigit(name[n - 2] & 0x7F) != 0 && name[n - 1] == ']') {
        character = name[n - 2] - '0';
        name.remove_suffix(3);
      }
      parts_.push_back({std::string(pattern.substr(0, open)), find_name(columns, name, file), character});
      pattern.remove_prefix(close + 1);
    }
    require(!parts_.empty(), "--image-path names no column; write it like 'train/{id}.jpg'");
    end_ = pattern;
  }

  bool uses(std::size_t column) const {
    return std::any_of(parts_.begin(), parts_.end(), [&](const Part& part) { return part.column == column; });
  }

  std::optional<std::size_t> only_column() const {
    const bool one =
        std::all_of(parts_.begin(), parts_.end(), [&](const Part& part) { return part.column == parts_[0].column; });
    return one ? std::optional(parts_[0].column) : std::nullopt;
  }

  std::string operator()(const std::function<std::string(std::size_t column)>& value_of) const {
    std::string path;
    for (const Part& part : parts_) {
      const std::string value = value_of(part.column);
      require(part.character.value_or(0) < value.size(), "'", value, "' is too short for the image's path");
      path += part.before + (part.character ? value.substr(*part.character, 1) : value);
    }
    return path + end_;
  }

 private:
  struct Part {
    std::string before;
    std::size_t column;
    std::optional<std::size_t> character;
  };

  std::vector<Part> parts_;
  std::string end_;
};

/// Which columns or features of a file to read.
struct Columns {
  std::vector<std::string> names;
  std::optional<PathPattern> pattern;
  std::optional<std::size_t> image, label, id, split_group, weight;
  bool is_embedded = false;                  ///< A table's column has the images themselves.
  std::optional<std::size_t> embedded_path;  ///< Their names, or their files where the bytes are null.

  /// Records have no `table`.
  Columns(std::vector<std::string> all, const std::string& file, const ListingSettings& settings, const Table* table)
      : names(std::move(all)) {
    const ImageClassificationOptions& options = settings.options;
    const bool labelled = settings.labelled;
    const auto insist = [&](bool found, const char* advice) {
      require(found, file, ": ", advice, "; its columns are ", quoted_list(names),
              table != nullptr ? ". If the file has no header, name its columns with --columns" : "");
    };
    if (table && !options.image_path.empty()) {
      pattern.emplace(options.image_path, names, file);
    } else if (!table || !find_embedded(*table, options.image_column)) {
      image = find_column(names, options.image_column, image_names, file);
      insist(image.has_value(), table ? "say where the images are with --image-path or --image-column"
                                      : "name the images with --image-column");
    }
    id = find_column(names, labelled ? "" : options.id_column, {"id"}, file);
    if (!id && pattern) id = pattern->only_column();
    if (!labelled) {
      const auto has_other_use = [&](std::size_t i) {
        return i == image || !matching_names({options.label_column, settings.remembered_label}, names[i]).empty();
      };
      if (!id) id = obvious_id(names, has_other_use);
      return;
    }
    split_group = column_if_present(names, options.split_by, file);
    weight = column_if_present(names, options.labels.weight_column, file);
    std::vector<std::string> usual = label_names;
    if (!settings.remembered_label.empty()) usual.insert(usual.begin(), settings.remembered_label);
    label = find_column(names, options.label_column, usual, file);
    std::vector<std::size_t> others;
    for (std::size_t i = 0; i < names.size(); ++i) {
      const bool is_used = i == image || i == embedded_path || i == id || i == split_group || i == weight;
      if (!is_used && !names[i].empty() && !(pattern && pattern->uses(i))) others.push_back(i);
    }
    if (!label && others.size() == 1) label = others[0];
    insist(label.has_value(), "name the column of the labels with --label-column");
  }

  void fill_labels(ListedImage& example, const std::function<std::string(std::size_t column)>& value) const {
    if (label) example.label = value(*label);
    if (split_group) example.split_group = value(*split_group);
    if (weight) example.weight = weight_in(value(*weight));
  }

  std::string label_name() const { return label ? names[*label] : ""; }

 private:
  /// `datasets` writes an image as a struct of "bytes" and "path". Others write a plain column of bytes.
  bool find_embedded(const Table& table, const std::string& given) {
    const auto stem = [&](std::size_t i) { return names[i].substr(0, names[i].rfind(".bytes")); };
    std::vector<std::size_t> found;
    std::vector<std::size_t> usual;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (!table.holds_bytes(i) || (!given.empty() && matching_names({names[i], stem(i)}, given).empty())) continue;
      found.push_back(i);
      if (!matching_names(image_names, stem(i)).empty()) usual.push_back(i);
    }
    if (usual.size() == 1) found = usual;
    if (found.size() != 1) return false;
    image = found[0];
    is_embedded = true;
    if (table.has_column(stem(*image) + ".path")) embedded_path = table.column_index(stem(*image) + ".path");
    return true;
  }
};

inline ListedImage at_place(const std::string& place, const std::function<void(ListedImage&)>& fill) {
  ListedImage example{.place = place};
  try {
    fill(example);
  } catch (const Error& error) {
    throw Error(place + ": " + error.what());
  }
  return example;
}

/// Paths are from the table's folder, or if the first image is not there, from the working folder.
inline ImageList table_list(const Table& table, const std::filesystem::path& file, const Columns& columns) {
  const auto from = [=](const std::filesystem::path& base) {
    return [=](std::size_t number) {
      Table::Row row = table.row(number);
      return at_place(table.place(number), [&](ListedImage& example) {
        const auto value = [&](std::size_t column) {
          require(!table.holds_bytes(column), '"', columns.names[column], "\" holds bytes, not text");
          return std::string(trim_invisible(row[column].value_or("")));
        };
        const std::optional<std::size_t> path_column = columns.is_embedded ? columns.embedded_path : columns.image;
        const std::string path = columns.pattern ? (*columns.pattern)(value) : path_column ? value(*path_column) : "";
        if (columns.is_embedded) example.bytes = std::move(*row[*columns.image]);
        if (example.bytes.empty()) {
          require(!path.empty(), columns.is_embedded ? "there is no image" : "the image's path is empty");
          example.file = base / path;
        }
        if (columns.id || !path.empty()) example.id = columns.id ? value(*columns.id) : path;
        columns.fill_labels(example, value);
      });
    };
  };
  const auto has_first = [&](const std::filesystem::path& base) {
    try {
      return is_file(from(base)(0).file);
    } catch (const Error&) {
      return false;  // The row is reported when it is read.
    }
  };
  return {.size = static_cast<std::size_t>(table.size()),
          .image = from(!has_first(file.parent_path()) && has_first("") ? "" : file.parent_path()),
          .label_column = columns.label_name(),
          .class_names = columns.label ? table.class_names(*columns.label) : std::vector<std::string>{}};
}

inline ImageList record_list(const RecordShard& records, const Columns& columns) {
  const auto image = [=](std::size_t number) {
    return at_place(records.place(number), [&, record = records.example(number)](ListedImage& example) {
      const auto& images = record.bytes(columns.names[*columns.image]);
      require(images.size() == 1, "the record has ", images.size(), " images, not 1");
      example.bytes = images[0];
      if (columns.id) example.id = feature_text(record, columns.names[*columns.id]);
      columns.fill_labels(example, [&](std::size_t column) { return feature_text(record, columns.names[column]); });
    });
  };
  return {.size = records.size(), .image = image, .label_column = columns.label_name()};
}

inline ImageList listing(const std::filesystem::path& path, const Spools& spools, const ListingSettings& settings) {
  const ImageClassificationOptions& options = settings.options;
  const DataFile file = unpack_if_compressed({path, spools.data}, spools.data);
  if (file.size() == 0 || holds_records(file)) {
    const RecordShard records(file, spools);
    if (records.size() == 0) return {};
    return record_list(records, Columns(feature_names(records.example(0)), path.string(), settings, nullptr));
  }
  std::vector<std::string> expected = image_names;
  expected.insert(expected.end(), label_names.begin(), label_names.end());
  for (const std::string& name :
       {options.image_column, options.label_column, options.id_column, settings.remembered_label, std::string("id")}) {
    if (!name.empty()) expected.push_back(name);
  }
  const Table table = open_table(file, spools, options, expected, settings.skip);
  if (table.size() == 0) return {};
  const Columns columns(table.column_names(), path.string(), settings, &table);
  require(!columns.label || !table.holds_lists(*columns.label) || options.labels.separator == ",", path.string(),
          ": \"", columns.label_name(), "\" holds lists; give --label-separator , if they are each image's labels");
  ImageList list = table_list(table, path, columns);
  note_other_columns(columns.names, columns.id ? columns.id : columns.image, options.id_column, list.other_columns);
  return list;
}

}  // namespace halfstep::detail::tasks::image_task
