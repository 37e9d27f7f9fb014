#pragma once

#include <halfstep/io/file.hpp>
#include <halfstep/vision/decode.hpp>

#include <functional>
#include <optional>

namespace halfstep::detail::tasks::image_task {

/// An image that has not been decoded.
struct ListedImage {
  std::string place;  ///< For messages; empty if the file says it all.
  std::optional<std::string> id{};
  std::string label{};
  std::filesystem::path file{};
  std::string bytes{};  ///< In place of a file.
  std::optional<std::string> split_group{};
  std::optional<float> weight{};

  std::string name() const { return place.empty() ? file.string() : place; }

  Image decode() const {
    if (file.empty()) return decode_image(bytes, place);
    try {
      return read_image(file);
    } catch (const Error& error) {
      fail(place, place.empty() ? "" : ": ", error.what());
    }
  }
};

/// A folder, a table or a file of records. Threads may share it.
struct ImageList {
  std::size_t size = 0;
  std::function<ListedImage(std::size_t number)> image{};
  std::string label_column{};
  std::vector<std::string> class_names{};  ///< If it says what its labels' numbers stand for.
  std::vector<std::string> other_columns{};
};

}  // namespace halfstep::detail::tasks::image_task
