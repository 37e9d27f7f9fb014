#pragma once

#include <halfstep/vision.hpp>

#include "../support/report.hpp"
#include "../support/tally.hpp"
#include "flags.hpp"

namespace classify_images {

/// An image that has not been decoded.
struct Example {
  std::string place;  ///< For messages; empty if the file says it all.
  std::optional<std::string> id{};
  std::string label{};
  std::filesystem::path file{};
  std::string bytes{};  ///< In place of a file.

  std::string name() const { return place.empty() ? file.string() : place; }

  hs::Image decode() const {
    if (file.empty()) return hs::decode_image(bytes, place);
    try {
      return hs::read_image(file);
    } catch (const hs::Error& error) {
      throw hs::Error(place + (place.empty() ? "" : ": ") + error.what());
    }
  }
};

/// A folder, a table or a file of records. Threads may share it.
struct Source {
  std::size_t size;
  std::function<Example(std::size_t number)> example;
};

}  // namespace classify_images
