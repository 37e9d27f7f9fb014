#pragma once

#include <halfstep/numeric/precision.hpp>

#include <string>
#include <vector>

namespace examples {

inline const std::vector<std::string> precision_names{"fp32", "fp16", "bf16", "pure-bf16"};

/// The one place where a precision is chosen at run time.
template <class F>
auto in_precision(const std::string& name, const F& f) {
  if (name == "fp32") return f(halfstep::Precision<float, float>{});
  if (name == "fp16") return f(halfstep::Precision<halfstep::half, float>{});
  if (name == "pure-bf16") return f(halfstep::Precision<halfstep::bfloat16, halfstep::bfloat16>{});
  return f(halfstep::Precision<halfstep::bfloat16, float>{});
}

}  // namespace examples
