#pragma once

#include <halfstep/io/strings.hpp>
#include <halfstep/tasks/images/image_list.hpp>
#include <halfstep/tasks/tally.hpp>
#include <halfstep/vision/image_format.hpp>

#include <map>
#include <set>

namespace halfstep::detail::tasks::image_task {

/// By its name, so that a damaged or unsupported image is reported, or else by its contents.
inline bool is_image(const std::filesystem::path& file) {
  static const std::set<std::string> endings{".jpg", ".jpeg", ".jfif", ".png",  ".gif", ".webp",
                                             ".bmp", ".tif",  ".tiff", ".heic", ".avif"};
  if (endings.contains(ascii_lowercase(file.extension().string()))) return true;
  if (!is_file(file)) return false;  // A pipe can be read only once.
  const InputFile input(file);
  std::string start(std::min<std::uint64_t>(image_signature_bytes, input.size()), '\0');
  input.read(0, std::as_writable_bytes(std::span(start)));
  return image_format(start) != ImageFormat::other;
}

/// The images at any depth, from the folder on and in byte order. Hidden files and folders do not count.
inline std::vector<std::string> images_in(const std::filesystem::path& folder, const Log& log) {
  namespace fs = std::filesystem;
  std::vector<std::string> images;
  Tally others;
  for (auto entry = fs::recursive_directory_iterator(folder, fs::directory_options::follow_directory_symlink);
       entry != end(entry); ++entry) {
    const std::string name = entry->path().filename().string();
    if (name.starts_with('.') || name == "__MACOSX") {
      entry.disable_recursion_pending();
    } else if (entry->is_directory()) {
      require(entry.depth() < 16, entry->path().string(), " lies 16 folders deep; a link may lead in a circle");
    } else if (is_image(entry->path())) {
      images.push_back(entry->path().lexically_relative(folder).string());
    } else {
      others.add(entry->path().string());
    }
  }
  if (!images.empty()) others.report(log, "Files that are no images, and so are not used");
  std::sort(images.begin(), images.end());
  return images;
}

/// Whether a folder's name has one of these words, as "seg_train" and "Training Set" have.
inline bool has_word(const std::string& name, std::initializer_list<std::string_view> words) {
  const std::string folded = ascii_lowercase(name);
  for (std::size_t start = 0, end = 0; start < folded.size(); start = end + 1) {
    end = std::min(folded.find_first_not_of("abcdefghijklmnopqrstuvwxyz", start), folded.size());
    if (std::count(words.begin(), words.end(), folded.substr(start, end - start)) > 0) return true;
  }
  return false;
}

/// Why a folder's top folders may not be its classes; empty if nothing speaks against that. A model would otherwise
/// learn to tell "train" from "test", or take a copy of the data set for one more class.
inline std::string doubt_about_classes(const std::filesystem::path& folder, const std::vector<std::string>& images) {
  std::map<std::string, std::set<std::string>> subfolders;
  for (const std::filesystem::path image : images) {
    const std::filesystem::path parents = image.parent_path();
    if (parents.empty()) continue;
    std::set<std::string>& own = subfolders[*parents.begin()];
    own.insert(std::next(parents.begin()), parents.end());
  }
  const auto any_top_has = [&](std::initializer_list<std::string_view> words) {
    return std::any_of(subfolders.begin(), subfolders.end(),
                       [&](const auto& top) { return has_word(top.first, words); });
  };
  if (any_top_has({"train", "training"}) && any_top_has({"test", "testing", "val", "valid", "validation", "dev"}))
    return folder.string() + " holds the splits of a data set, not its classes";

  std::map<std::set<std::string>, std::string> layouts;
  for (const auto& [top, own] : subfolders) {
    for (const std::string& name : own) {
      if (name != top && subfolders.contains(name))
        return message((folder / top).string(), " holds the folder '", name, "', so it may be a copy of the data set");
    }
    if (const auto [other, fresh] = layouts.emplace(own, top); !fresh && own.size() > 1) {
      return message("'", other->second, "' and '", top, "' in ", folder.string(),
                     " hold the same folders, so they may be parts of a data set, not its classes");
    }
  }
  return "";
}

/// An image's label is the name of the top folder that it lies in.
inline ImageList folder_list(const std::filesystem::path& folder, std::vector<std::string> images, bool labelled) {
  const std::size_t size = images.size();
  const auto image = [=, names = std::move(images)](std::size_t number) {
    const std::string& name = names[number];
    require(!labelled || name.find('/') != std::string::npos, (folder / name).string(),
            " has no label: put it in a folder named for its class, and give the folder above, or list it in a table");
    const std::string label = labelled ? name.substr(0, name.find('/')) : "";
    require(find_invalid_utf8(label) == std::string::npos, (folder / label).string(), ": the name is not UTF-8");
    return ListedImage{.place = "", .id = printable(name), .label = label, .file = folder / name};
  };
  return {.size = size, .image = image};
}

}  // namespace halfstep::detail::tasks::image_task
