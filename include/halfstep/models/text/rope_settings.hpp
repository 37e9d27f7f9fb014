#pragma once

#include <halfstep/models/text/config_file.hpp>

#include <string>

// `transformers` 4 has a base for rotary positions, and perhaps an object `rope_scaling`. Release 5 reads those, and
// writes both into the object `rope_parameters`.
namespace halfstep::detail {

/// Reads the base from such an object, if it is there. Its type must be the default or `other_type`; returns whether it
/// is that one.
inline bool read_rope_object(ConfigFile& file, const std::string& object, double& base,
                             const std::string& other_type = "default") {
  const std::string key = object + (file.has(object + ".rope_type") ? ".rope_type" : ".type");
  std::string type = "default";
  file(key, type);
  if (type != "default") file.only(key, '"' + other_type + '"');
  file.only(object + ".partial_rotary_factor", "1");
  file(object + ".rope_theta", base);
  return type != "default";
}

inline void check_rope_base(const ConfigFile& file, const std::string& key, double base) {
  if (!(base > 0)) file.refuse(key, "must be positive");
}

}  // namespace halfstep::detail
