#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/io/adapter.hpp>
#include <halfstep/io/file.hpp>

namespace halfstep::detail::tasks {

/// Names the model that a task has opened, so that its adapter finds it from any working folder.
inline AdapterCard card_for_base(const std::string& name, const std::string& revision) {
  if (is_folder(name)) return {.base_model = std::filesystem::absolute(name).lexically_normal().string()};
  return {.base_model = name, .revision = revision == HubOptions().revision ? "" : revision};
}

}  // namespace halfstep::detail::tasks
