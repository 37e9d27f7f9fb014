#pragma once

#include <halfstep/autograd/parameter_list.hpp>
#include <halfstep/nn/linear.hpp>
#include <halfstep/ops/arithmetic.hpp>
#include <halfstep/ops/dropout.hpp>

#include <string>
#include <vector>

namespace halfstep {

/// For `add_lora`.
struct LoraOptions {
  /// Patterns as for `freeze`; each Linear that they select gets an adapter.
  std::vector<std::string> match{};
  Index rank = 8;
  /// The adapter's output counts alpha / rank times.
  double alpha = 16;
  /// On the adapter's input.
  double dropout = 0;
};

namespace detail {

template <class F>
struct LinearVisitor {
  static constexpr bool sees_layers = true;
  const F& f;

  template <class P, class D>
  void layer(const std::string& path, Linear<P, D>& linear) const {
    f(path, linear);
  }
  void operator()(const std::string& /*path*/, auto& /*parameter*/) const {}
};

template <class Model, class F>
void for_each_linear(Model& model, const F& f) {
  LinearVisitor<F> visitor{f};
  walk("", model, visitor);
}

inline bool is_adapter_weight(const std::string& path) {
  return path.ends_with("lora_A.weight") || path.ends_with("lora_B.weight");
}

template <class P, class D>
Activation<P, D> apply_adapter(const Adapter<P, D>& adapter, const Activation<P, D>& x, const Activation<P, D>& plain,
                               Nonlinearity activation) {
  const double scale = adapter.alpha / static_cast<double>(adapter.down.shape()[0]);
  const auto narrow = halfstep::linear(dropout(x, adapter.dropout), adapter.down) * scale;
  const auto sum = plain + halfstep::linear(narrow, adapter.up);
  return activation == Nonlinearity::none ? sum : unary("lora", static_cast<kernel::Function>(activation), sum);
}

}  // namespace detail

/// Freezes each selected Linear and gives it a trainable low-rank adapter (Hu and others, 2021), which changes nothing
/// until it is trained. The adapters get their values from context.initialize(model) or load_pretrained.
template <class Model>
void add_lora(Model& model, const LoraOptions& options) {
  detail::require(!options.match.empty(), "add_lora: `match` names no layers");
  detail::require(options.rank > 0 && options.alpha > 0 && options.dropout >= 0 && options.dropout < 1,
                  "add_lora: needs a positive rank and alpha, and a dropout in [0, 1), but got ", options.rank, ", ",
                  options.alpha, " and ", options.dropout);
  const auto selected = [&](const std::string& path) {
    return std::any_of(options.match.begin(), options.match.end(),
                       [&](const std::string& pattern) { return detail::selects(pattern, path); });
  };
  std::vector<std::string> paths;
  detail::for_each_linear(model, [&](const std::string& path, auto& linear) {
    detail::require(!selected(path) || !detail::Access::state(linear), "add_lora: '", path, "' has an adapter already");
    paths.push_back(path);
  });
  for (const std::string& pattern : options.match) detail::require_match(pattern, paths, "add_lora", "Linear");
  detail::for_each_linear(model, [&]<class P, class D>(const std::string& path, Linear<P, D>& linear) {
    if (!selected(path) || detail::Access::state(linear)) return;
    freeze(linear);
    const Shape& shape = linear.weight.shape();
    detail::Access::state(linear) = detail::Adapter<P, D>{
        Parameter<P, D>(shape.with(0, options.rank), init::fan_in_uniform()),
        Parameter<P, D>(shape.with(1, options.rank)), options.alpha, options.dropout, &detail::apply_adapter<P, D>};
  });
}

/// Adds each adapter to its layer's weight, and removes it. The layers stay frozen.
template <class Model>
void merge_lora(Model& model) {
  detail::for_each_linear(model, []<class P, class D>(const std::string& /*path*/, Linear<P, D>& linear) {
    using A = typename P::accumulator;
    auto& adapter = detail::Access::state(linear);
    if (!adapter) return;
    const auto add = [down = adapter->down.values(), up = adapter->up.values(), rank = adapter->down.shape()[0],
                      inputs = adapter->down.shape()[1], alpha = adapter->alpha](Index first, auto piece) {
      const auto scale = static_cast<A>(alpha / static_cast<double>(rank));
      for (Index at = 0, count = 0; at < std::ssize(piece); at += count) {
        const Index row = (first + at) / inputs, left = (first + at) % inputs;
        count = std::min(inputs - left, std::ssize(piece) - at);
        std::vector<A> change(count);  // Summed apart, so that the larger weight rounds it only once.
        for (Index r = 0; r < rank; ++r) {
          for (Index i = 0; i < count; ++i) change[i] += up[row * rank + r] * down[r * inputs + left + i];
        }
        for (Index i = 0; i < count; ++i)
          piece[at + i] = static_cast<typename decltype(piece)::value_type>(piece[at + i] + scale * change[i]);
      }
    };
    detail::change_values(*detail::Access::state(linear.weight), add);
    adapter.reset();
  });
}

}  // namespace halfstep
