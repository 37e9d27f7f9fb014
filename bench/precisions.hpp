#pragma once

#include <halfstep/backend/devices.hpp>
#include <halfstep/numeric/precision.hpp>
#include <halfstep/tensor/error.hpp>

#include <string>
#include <vector>

namespace bench {

inline const std::vector<std::string> precision_names{"fp32", "tf32", "fp16", "bf16", "pure-bf16"};

/// Calls f with the policy of that name.
template <class D, class F>
auto in_precision(const std::string& name, const F& f) {
  if (name == "fp32") return f(halfstep::Precision<float, float>{});
  if constexpr (halfstep::detail::is_gpu<D>) {
    if (name == "tf32") return f(halfstep::Precision<halfstep::tf32, float>{});
  }
  halfstep::detail::require(name != "tf32", "--precision tf32 needs --device cuda; on the CPU, use fp32");
  if (name == "fp16") return f(halfstep::Precision<halfstep::half, float>{});
  if (name == "pure-bf16") return f(halfstep::Precision<halfstep::bfloat16, halfstep::bfloat16>{});
  return f(halfstep::Precision<halfstep::bfloat16, float>{});
}

}  // namespace bench
