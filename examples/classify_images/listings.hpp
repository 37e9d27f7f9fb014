#pragma once

#include "../support/records.hpp"
#include "source.hpp"

// Tables that list image files, and TFRecords that hold images.
namespace classify_images {

inline const std::vector<std::string> image_names{"image",     "image/encoded", "image_raw", "image_path", "path",
                                                  "file_name", "filename",      "filepath",  "file"};
inline const std::vector<std::string> label_names{"label",  "image/class/label", "labels",  "class", "category",
                                                  "target", "landmark_id",       "class_id"};

/// The column that a flag names, or else the first of the usual ones.
inline std::optional<std::size_t> find_column(const std::vector<std::string>& columns, const std::string& given,
                                              const std::vector<std::string>& usual, const std::string& file) {
  for (const std::string& name : given.empty() ? usual : std::vector{given}) {
    if (!given.empty() || !hs::detail::matching_names(columns, name).empty())
      return hs::detail::find_name(columns, name, file);
  }
  return std::nullopt;
}

/// Text with `{column}`, or `{column[N]}` for one character of it.
class PathPattern {
 public:
  PathPattern(std::string_view pattern, const std::vector<std::string>& columns, const std::string& file) {
    for (std::size_t open = 0; (open = pattern.find('{')) != std::string_view::npos;) {
      const std::size_t close = pattern.find('}', open);
      hs::detail::require(close != std::string_view::npos, "--image-path has a { without a }");
      std::string_view name = pattern.substr(open + 1, close - open - 1);
      std::optional<std::size_t> character;
      if (const std::size_t n = name.size();
          n > 3 && name[n - 3] == '[' && std::isdigit(name[n - 2] & 0x7F) != 0 && name[n - 1] == ']')
        character = name[n - 2] - '0', name.remove_suffix(3);
      parts_.push_back({std::string(pattern.substr(0, open)), hs::detail::find_name(columns, name, file), character});
      pattern.remove_prefix(close + 1);
    }
    hs::detail::require(!parts_.empty(), "--image-path names no column; write it like 'train/{id}.jpg'");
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
      hs::detail::require(part.character.value_or(0) < value.size(), "'", value, "' is too short for the image's path");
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

  Columns(std::vector<std::string> all, const std::string& file, const Flags& flags, bool labelled, bool table)
      : names(std::move(all)) {
    const auto insist = [&](bool found, const char* advice) {
      hs::detail::require(found, file, ": ", advice, "; its columns are ", hs::detail::quoted_list(names));
    };
    if (table && !flags.image_path.empty()) {
      pattern.emplace(flags.image_path, names, file);
    } else {
      image = find_column(names, flags.image_column, image_names, file);
      insist(image.has_value(), table ? "say where the images are with --image-path or --image-column"
                                      : "name the images with --image-column");
    }
    id = find_column(names, labelled ? "" : flags.id_column, {"id"}, file);
    if (!id && pattern) id = pattern->only_column();
    if (!labelled) return;
    label = find_column(names, flags.label_column, label_names, file);
    std::vector<std::size_t> others;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (i != image && i != id && !names[i].empty() && !(pattern && pattern->uses(i))) others.push_back(i);
    }
    if (!label && others.size() == 1) label = others[0];
    insist(label.has_value(), "name the column of the labels with --label-column");
  }
};

inline Example at_place(const std::string& place, const std::function<void(Example&)>& fill) {
  Example example{place};
  try {
    fill(example);
  } catch (const hs::Error& error) {
    throw hs::Error(place + ": " + error.what());
  }
  return example;
}

/// Paths are from the table's folder, or if the first image is not there, from the working folder.
inline Source table_source(const hs::Table& table, const std::filesystem::path& file, const Columns& columns) {
  const auto from = [=](const std::filesystem::path& base) {
    return [=](std::size_t number) {
      return at_place(table.place(number), [&, row = table.row(number)](Example& example) {
        const auto value = [&](std::size_t column) {
          return std::string(hs::detail::trim_invisible(row[column].value_or("")));
        };
        const std::string path = columns.pattern ? (*columns.pattern)(value) : value(*columns.image);
        hs::detail::require(!path.empty(), "the image's path is empty");
        example.file = base / path;
        example.id = columns.id ? value(*columns.id) : path;
        if (columns.label) example.label = value(*columns.label);
      });
    };
  };
  const auto has_first = [&](const std::filesystem::path& base) {
    try {
      return hs::detail::is_file(from(base)(0).file);
    } catch (const hs::Error&) {
      return false;  // The row is reported when it is read.
    }
  };
  return {static_cast<std::size_t>(table.size()),
          from(!has_first(file.parent_path()) && has_first("") ? "" : file.parent_path())};
}

inline Source record_source(const hs::detail::RecordShard& records, const Columns& columns) {
  return {records.size(), [=](std::size_t number) {
            return at_place(records.place(number), [&, record = records.example(number)](Example& example) {
              const auto& images = record.bytes(columns.names[*columns.image]);
              hs::detail::require(images.size() == 1, "the record has ", images.size(), " images, not 1");
              example.bytes = images[0];
              if (columns.id) example.id = feature_text(record, columns.names[*columns.id]);
              if (columns.label) example.label = feature_text(record, columns.names[*columns.label]);
            });
          }};
}

/// `said` is what has been said of the file before this one, which is not repeated.
inline Source listing_source(const std::filesystem::path& path, const hs::detail::Spools& spools, const Flags& flags,
                             bool labelled, const std::function<void(std::string_view)>& skip, std::string& said) {
  const auto choose = [&](std::vector<std::string> names, bool table) {
    Columns columns(std::move(names), path.string(), flags, labelled, table);
    if (columns.label && std::exchange(said, columns.names[*columns.label]) != columns.names[*columns.label])
      say(path.string() + ": the labels are in \"" + said + '"');
    return columns;
  };
  const auto file = hs::detail::unpack_if_compressed({path, spools.data}, spools.data);
  if (file.size() == 0 || holds_records(file)) {
    const hs::detail::RecordShard records(file, spools);
    return records.size() == 0 ? Source{} : record_source(records, choose(feature_names(records.example(0)), false));
  }
  hs::TableOptions options{.expected_columns = image_names, .encoding = flags.encoding, .on_faulty_row = skip};
  options.expected_columns.insert(options.expected_columns.end(), label_names.begin(), label_names.end());
  for (const std::string& name : {flags.image_column, flags.label_column, flags.id_column, std::string("id")}) {
    if (!name.empty()) options.expected_columns.push_back(name);
  }
  const auto table = hs::detail::Access::make<hs::Table>(file, options, spools);
  std::for_each(table.notes().begin(), table.notes().end(), say);
  return table.size() == 0 ? Source{} : table_source(table, path, choose(table.column_names(), true));
}

}  // namespace classify_images
