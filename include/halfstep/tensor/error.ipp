#pragma once

#include <halfstep/tensor/error.hpp>

#include <sstream>

namespace halfstep::detail {

[[gnu::noinline]] HALFSTEP_CORE_INLINE std::string join_parts(std::initializer_list<Printable> parts) {
  std::ostringstream text;
  for (const Printable& part : parts) {
    if (part.print != nullptr) {
      part.print(text, part.value);
    } else {
      text << static_cast<const char*>(part.value);
    }
  }
  return text.str();
}

[[gnu::cold, gnu::noinline]] HALFSTEP_CORE_INLINE void throw_parts(std::initializer_list<Printable> parts) {
  throw Error(join_parts(parts));
}

}  // namespace halfstep::detail
