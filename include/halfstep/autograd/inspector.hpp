#pragma once

#include <halfstep/numeric/precision.hpp>
#include <halfstep/tensor/tensor.hpp>

#include <cmath>
#include <string>

namespace halfstep::detail {

struct Node;

/// An element type, for code that is not compiled for each.
struct Format {
  const char* name;
  int digits, max_exponent;
  std::vector<float> (*read)(const std::shared_ptr<Allocation>&, Index first, Index count);

  double largest() const { return std::ldexp(2 - std::ldexp(1, 1 - digits), max_exponent - 1); }
};

template <class T>
inline constexpr Format format_of{NumberTraits<T>::name, NumberTraits<T>::digits, NumberTraits<T>::max_exponent,
                                  [](const std::shared_ptr<Allocation>& array, Index first, Index count) {
                                    return convert_all<float>(Buffer<T>(array, first + count).read(first, count));
                                  }};

/// While a context has one, it is shown every value of a pass. Otherwise each op only tests a pointer.
class Inspector {
 public:
  virtual ~Inspector() = default;

  /// The next op reads this parameter.
  [[gnu::cold]] virtual void uses(const std::string& parameter) = 0;
  /// Returns the number by which the op's node is known. An input's `op` is null.
  [[gnu::cold]] virtual int produced(const char* op, const Format& format, const std::shared_ptr<Allocation>& values,
                                     Index size) = 0;
  [[gnu::cold]] virtual void before_backward(const Node& node) = 0;
  [[gnu::cold]] virtual void after_backward(const Node& node) = 0;
};

}  // namespace halfstep::detail
