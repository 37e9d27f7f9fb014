#pragma once

#include <set>

#include "source.hpp"

namespace classify_images {

/// By its name, so that a damaged or unsupported image is reported, or else by its contents.
inline bool is_image(const std::filesystem::path& file) {
  static const std::set<std::string> endings{".jpg", ".jpeg", ".jfif", ".png",  ".gif", ".webp",
                                             ".bmp", ".tif",  ".tiff", ".heic", ".avif"};
  if (endings.contains(hs::detail::ascii_lowercase(file.extension().string()))) return true;
  if (!hs::detail::is_file(file)) return false;  // A pipe can be read only once.
  const hs::detail::InputFile input(file);
  std::string start(std::min<std::uint64_t>(8, input.size()), '\0');
  input.read(0, std::as_writable_bytes(std::span(start)));
  return start.starts_with("\xFF\xD8\xFF") || start.starts_with("\x89PNG");
}

/// The images at any depth, from the folder on and in byte order. Hidden files and folders do not count.
inline std::vector<std::string> images_in(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  std::vector<std::string> images;
  Tally others;
  for (auto entry = fs::recursive_directory_iterator(folder, fs::directory_options::follow_directory_symlink);
       entry != end(entry); ++entry) {
    const std::string name = entry->path().filename().string();
    if (name.starts_with('.') || name == "__MACOSX") {
      entry.disable_recursion_pending();
    } else if (entry->is_directory()) {
      hs::detail::require(entry.depth() < 16, entry->path().string(),
                          " lies 16 folders deep; a link may lead in a circle");
    } else if (is_image(entry->path())) {
      images.push_back(entry->path().lexically_relative(folder).string());
    } else {
      others.add(entry->path().string());
    }
  }
  if (!images.empty() && others.count > 0) say("Files that are no images, and so are not used: " + others.text());
  std::sort(images.begin(), images.end());
  return images;
}

/// Otherwise a model would learn to tell "train" from "test".
inline void refuse_split_folders(const std::filesystem::path& folder, const std::vector<std::string>& images) {
  std::set<std::string> tops;
  for (const std::string& image : images) tops.insert(hs::detail::ascii_lowercase(image.substr(0, image.find('/'))));
  for (const char* other : {"test", "testing", "val", "valid", "validation"}) {
    hs::detail::require(!tops.contains(other) || !(tops.contains("train") || tops.contains("training")),
                        folder.string(),
                        " holds the splits of a data set, not its classes; give one of its folders. If they are "
                        "classes, list the images in a table");
  }
}

/// An image's label is the name of the top folder that it lies in.
inline Source folder_source(const std::filesystem::path& folder, std::vector<std::string> images, bool labelled) {
  if (labelled) refuse_split_folders(folder, images);
  const std::size_t size = images.size();
  return {
      size, [=, names = std::move(images)](std::size_t number) {
        const std::string& name = names[number];
        hs::detail::require(
            !labelled || name.find('/') != std::string::npos, (folder / name).string(),
            " has no label: put it in a folder named for its class, and give the folder above, or list it in a table");
        const std::string label = labelled ? name.substr(0, name.find('/')) : "";
        hs::detail::require(hs::detail::find_invalid_utf8(label) == std::string::npos, (folder / label).string(),
                            ": the name is not UTF-8");
        return Example{"", hs::detail::printable(name), label, folder / name};
      }};
}

}  // namespace classify_images
