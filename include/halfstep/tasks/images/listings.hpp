#pragma once

#include <halfstep/io/table.hpp>
#include <halfstep/tasks/images/image_list.hpp>
#include <halfstep/tasks/images/options.hpp>
#include <halfstep/tasks/records.hpp>

// Tables that list image files, and TFRecords that hold images.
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

/// The column that an option names, or else the first of the usual ones.
inline std::optional<std::size_t> find_column(const std::vector<std::string>& columns, const std::string& given,
                                              const std::vector<std::string>& usual, const std::string& file) {
  for (const std::string& name : given.empty() ? usual : std::vector{given}) {
    if (!given.empty() || !matching_names(columns, name).empty()) return find_name(columns, name, file);
  }
  return std::nullopt;
}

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
  std::optional<std::size_t> image, label, id;

  Columns(std::vector<std::string> all, const std::string& file, const ListingSettings& settings, bool table)
      : names(std::move(all)) {
    const ImageClassificationOptions& options = settings.options;
    const bool labelled = settings.labelled;
    const auto insist = [&](bool found, const char* advice) {
      require(found, file, ": ", advice, "; its columns are ", quoted_list(names));
    };
    if (table && !options.image_path.empty()) {
      pattern.emplace(options.image_path, names, file);
    } else {
      image = find_column(names, options.image_column, image_names, file);
      insist(image.has_value(), table ? "say where the images are with --image-path or --image-column"
                                      : "name the images with --image-column");
    }
    id = find_column(names, labelled ? "" : options.id_column, {"id"}, file);
    if (!id && pattern) id = pattern->only_column();
    if (!labelled) return;
    std::vector<std::string> usual = label_names;
    if (!settings.remembered_label.empty()) usual.insert(usual.begin(), settings.remembered_label);
    label = find_column(names, options.label_column, usual, file);
    std::vector<std::size_t> others;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (i != image && i != id && !names[i].empty() && !(pattern && pattern->uses(i))) others.push_back(i);
    }
    if (!label && others.size() == 1) label = others[0];
    insist(label.has_value(), "name the column of the labels with --label-column");
  }

  std::string label_name() const { return label ? names[*label] : ""; }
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
      return at_place(table.place(number), [&, row = table.row(number)](ListedImage& example) {
        const auto value = [&](std::size_t column) { return std::string(trim_invisible(row[column].value_or(""))); };
        const std::string path = columns.pattern ? (*columns.pattern)(value) : value(*columns.image);
        require(!path.empty(), "the image's path is empty");
        example.file = base / path;
        example.id = columns.id ? value(*columns.id) : path;
        if (columns.label) example.label = value(*columns.label);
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
          .label_column = columns.label_name()};
}

inline ImageList record_list(const RecordShard& records, const Columns& columns) {
  const auto image = [=](std::size_t number) {
    return at_place(records.place(number), [&, record = records.example(number)](ListedImage& example) {
      const auto& images = record.bytes(columns.names[*columns.image]);
      require(images.size() == 1, "the record has ", images.size(), " images, not 1");
      example.bytes = images[0];
      if (columns.id) example.id = feature_text(record, columns.names[*columns.id]);
      if (columns.label) example.label = feature_text(record, columns.names[*columns.label]);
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
    return record_list(records, Columns(feature_names(records.example(0)), path.string(), settings, false));
  }
  TableOptions layout{.expected_columns = image_names, .encoding = options.encoding, .on_faulty_row = settings.skip};
  layout.expected_columns.insert(layout.expected_columns.end(), label_names.begin(), label_names.end());
  for (const std::string& name :
       {options.image_column, options.label_column, options.id_column, settings.remembered_label, std::string("id")}) {
    if (!name.empty()) layout.expected_columns.push_back(name);
  }
  const auto table = Access::make<Table>(file, layout, spools);
  for (const std::string& note : table.notes()) options.log(note);
  if (table.size() == 0) return {};
  return table_list(table, path, Columns(table.column_names(), path.string(), settings, true));
}

}  // namespace halfstep::detail::tasks::image_task
