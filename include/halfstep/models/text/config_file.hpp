#pragma once

#include <halfstep/backend/kernels/functions.hpp>

#include <optional>
#include <string>
#include <vector>

namespace halfstep {

/// A model's config.json, as it is read or written. A dot in a key leads into an object.
class ConfigFile {
 public:
  virtual ~ConfigFile() = default;

  virtual bool reading() const = 0;

  /// Each reads or writes a setting. One that is absent or null leaves the field as it is. An Index is positive.
  virtual void operator()(const std::string& key, Index& field) = 0;
  virtual void operator()(const std::string& key, double& field) = 0;
  virtual void operator()(const std::string& key, bool& field) = 0;
  virtual void operator()(const std::string& key, std::string& field) = 0;
  virtual void operator()(const std::string& key, std::vector<std::string>& field) = 0;
  virtual void operator()(const std::string& key, Nonlinearity& field) = 0;
  /// A number of layers, of which there may be 1,000.
  virtual void layer_count(const std::string& key, Index& field) = 0;
  /// An id from 0, or the first of a list. A negative one is none.
  virtual void token_id(const std::string& key, std::optional<Index>& field) = 0;

  /// A setting as JSON, or an empty string if it is absent.
  virtual std::string json(const std::string& key) const = 0;
  /// Refuses a setting unless it is absent, null or this JSON, such as "false".
  virtual void only(const std::string& key, const std::string& supported) const = 0;
  /// Throws an error that names the file and the key.
  [[noreturn]] virtual void refuse(const std::string& key, const std::string& reason) const = 0;

  /// Whether a setting is there and not null.
  bool has(const std::string& key) const {
    const std::string text = json(key);
    return !text.empty() && text != "null";
  }
};

}  // namespace halfstep
