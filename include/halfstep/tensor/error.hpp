#pragma once

#include <halfstep/numeric/config.hpp>

#include <initializer_list>
#include <ostream>
#include <stdexcept>
#include <string>

namespace halfstep {

/// Everything that the library throws on purpose. The message names the op or file, and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

/// Anything that a stream prints. Without its type, the hundreds of messages share one body, which builds faster.
struct Printable {
  const void* value;
  void (*print)(std::ostream&, const void*);  ///< Null for a C string.

  explicit Printable(const char* text) : value(text), print(nullptr) {}
  template <class T>
  explicit Printable(const T& object) : value(&object), print(&print_as<T>) {}

  template <class T>
  static void print_as(std::ostream& out, const void* object) {
    out << *static_cast<const T*>(object);
  }
};

std::string join_parts(std::initializer_list<Printable> parts);

[[noreturn, gnu::cold]] void throw_parts(std::initializer_list<Printable> parts);

template <class... Parts>
std::string message(const Parts&... parts) {
  return join_parts({Printable(parts)...});
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw_parts({Printable(parts)...});
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) throw_parts({Printable(parts)...});
}

}  // namespace detail
}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/tensor/error.ipp>
#endif
