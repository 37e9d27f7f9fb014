#pragma once

#include <halfstep/backend/kernels/functions.hpp>

#include <utility>

namespace halfstep::detail {

/// As config.json spells them.
inline constexpr std::pair<const char*, Nonlinearity> activation_names[] = {
    {"gelu", Nonlinearity::gelu}, {"gelu_new", Nonlinearity::gelu_tanh}, {"gelu_pytorch_tanh", Nonlinearity::gelu_tanh},
    {"relu", Nonlinearity::relu}, {"silu", Nonlinearity::silu},          {"swish", Nonlinearity::silu},
    {"tanh", Nonlinearity::tanh}, {"sigmoid", Nonlinearity::sigmoid},    {"linear", Nonlinearity::none}};

inline const char* activation_name(Nonlinearity activation) {
  for (const auto& [name, named] : activation_names) {
    if (named == activation) return name;
  }
  return "unknown";
}

}  // namespace halfstep::detail
