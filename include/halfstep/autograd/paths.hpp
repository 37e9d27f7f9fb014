#pragma once

#include <halfstep/numeric/config.hpp>

#include <string>
#include <string_view>
#include <vector>

// Parameters' names, such as "encoder.layer.0.bias", and the patterns that select them.
namespace halfstep::detail {

std::string join_path(const std::string& parent, std::string_view name);

/// A pattern selects a parameter by its own path or by that of a layer that holds it. `*` stands for any text, dots
/// included, and `?` for one character.
bool selects(const std::string& pattern, const std::string& path);

void require_match(const std::string& pattern, const std::vector<std::string>& paths, const char* op,
                   const char* kind = "parameter");

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/autograd/paths.ipp>
#endif
