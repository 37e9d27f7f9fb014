#pragma once

#include <halfstep/autograd/parameter.hpp>

#include <algorithm>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace halfstep {
namespace detail {

template <class T>
inline constexpr bool is_parameter = false;
template <class P, class D>
inline constexpr bool is_parameter<Parameter<P, D>> = true;

struct AnyVisitor {
  template <class T>
  void operator()(std::string_view /*name*/, T& /*member*/) const {}
};

inline std::string join_path(const std::string& parent, std::string_view name) {
  return parent.empty() || name.empty() ? parent + std::string(name) : parent + "." + std::string(name);
}

/// Hides a visitor's type, so that a large model's `visit` functions are compiled once for all visitors.
template <class P, class Wide, class D>
class TwoPolicyVisitor {
 public:
  template <class F>
  TwoPolicyVisitor(std::in_place_t /*erase*/, const F& f) : f_(&f), usual_(&call<F, P>), wide_(&call<F, Wide>) {}

  template <class Q>
  void operator()(const std::string& path, Parameter<Q, D>& parameter) const {
    if constexpr (std::is_same_v<Q, P>) {
      usual_(f_, path, parameter);
    } else {
      wide_(f_, path, parameter);
    }
  }

 private:
  template <class F, class Q>
  static void call(const void* f, const std::string& path, Parameter<Q, D>& parameter) {
    (*static_cast<const F*>(f))(path, parameter);
  }

  const void* f_;
  void (*usual_)(const void*, const std::string&, Parameter<P, D>&);
  void (*wide_)(const void*, const std::string&, Parameter<Wide, D>&);
};

/// A large model of two policies specialises this. A member would be inherited by models with more policies.
template <class Part>
struct VisitorFor {};

/// Calls f(path, parameter) under every name that `visit` gives, and f.layer(path, part) for the parts that it takes,
/// if it has `sees_layers`.
template <class Part, class F>
void walk(const std::string& path, Part& part, F& f);

template <class F>
struct MemberWalker {
  const std::string& path;
  F& f;

  template <class Member>
  void operator()(std::string_view name, Member& member) const {
    walk(join_path(path, name), member, f);
  }
};

template <class Part, class F>
void walk(const std::string& path, Part& part, F& f) {
  if constexpr (is_parameter<Part>) {
    f(path, part);
  } else if constexpr (
      requires { typename VisitorFor<Part>::type; } && !requires { F::sees_layers; }) {
    const typename VisitorFor<Part>::type erased(std::in_place, f);
    part.visit(MemberWalker<decltype(erased)>{path, erased});
  } else if constexpr (requires { part.visit(AnyVisitor{}); }) {
    if constexpr (requires { f.layer(path, part); }) f.layer(path, part);
    part.visit(MemberWalker<F>{path, f});
  } else if constexpr (requires { std::begin(part); }) {
    Index position = 0;
    for (auto& element : part) walk(join_path(path, std::to_string(position++)), element, f);
  } else if constexpr (requires { *part; }) {
    if (part) walk(path, *part, f);
  } else {
    static_assert(is_parameter<Part>,
                  "halfstep: a model and its parts must be non-const, and each a Parameter, have a visit(f) member, or "
                  "be a range, optional or pointer of those.");
  }
}

/// `*` stands for any text, dots included, and `?` for one character.
inline bool glob_matches(std::string_view pattern, std::string_view text) {
  std::size_t p = 0, t = 0, star = std::string_view::npos, resume = 0;
  while (t < text.size()) {
    if (p < pattern.size() && pattern[p] == '*') {
      star = p++;
      resume = t;
    } else if (p < pattern.size() && (pattern[p] == '?' || pattern[p] == text[t])) {
      ++p, ++t;
    } else if (star != std::string_view::npos) {
      p = star + 1;
      t = ++resume;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', p) == std::string_view::npos;
}

/// A pattern selects a parameter by its own path or by that of a layer that holds it.
inline bool selects(const std::string& pattern, const std::string& path) {
  return glob_matches(pattern, path) || glob_matches(pattern + ".*", path);
}

inline void require_match(const std::string& pattern, const std::vector<std::string>& paths, const char* op,
                          const char* kind = "parameter") {
  if (std::any_of(paths.begin(), paths.end(), [&](const auto& path) { return selects(pattern, path); })) return;
  fail(op, ": the pattern '", pattern, "' matches no ", kind,
       paths.empty() ? "" : "; their names run from '" + paths.front() + "' to '" + paths.back() + "'");
}

}  // namespace detail

/// Calls f(path, parameter) once for each parameter of a model. A tied parameter comes under its first name.
template <class Model, class F>
void for_each_parameter(Model& model, F&& f) {
  std::set<const void*> seen;
  std::set<std::string> names;
  auto once = [&](const std::string& path, auto& parameter) {
    if (!seen.insert(&parameter).second) return;
    detail::require(names.insert(path).second, "visit gives the name '", path, "' to two parameters");
    f(path, parameter);
  };
  detail::walk("", model, once);
}

/// Freezes the parameters that any pattern selects, such as "bert.embeddings" or "*.bias".
/// A pattern that matches nothing is an error, and then nothing is frozen.
template <class Model>
void freeze(Model& model, const std::vector<std::string>& patterns = {"*"}) {
  std::vector<std::string> paths;
  for_each_parameter(model, [&](const std::string& path, auto&) { paths.push_back(path); });
  for (const auto& pattern : patterns) detail::require_match(pattern, paths, "freeze");
  for_each_parameter(model, [&](const std::string& path, auto& parameter) {
    for (const auto& pattern : patterns) {
      if (detail::selects(pattern, path)) parameter.set_frozen(true);
    }
  });
}

/// Drops the gradients gathered since the last step.
template <class Model>
void clear_gradients(Model& model) {
  for_each_parameter(model,
                     [](const std::string&, auto& parameter) { detail::Access::state(parameter)->clear_gradient(); });
}

namespace detail {

template <class D>
struct Initialization {
  template <class Model>
  static void run(Runtime& runtime, Model& model) {
    for_each_parameter(model, [&](const std::string& path, auto& parameter) { one(runtime, path, parameter); });
    runtime.synchronize();
  }

  template <class P, class E>
  static void one(Runtime& runtime, const std::string& path, Parameter<P, E>& parameter) {
    static_assert(std::is_same_v<D, E>, "halfstep: a layer of this model is on another device than the context.");
    ParameterState& state = *Access::state(parameter);
    state.path = path;
    if (state.compute) {
      require(&state.runtime() == &runtime, "initialize: the parameter '", path, "' belongs to another context");
      return;
    }
    const RandomKey key = seeded(runtime.options.seed, "initialize").fork(path);
    const auto source = [key, shape = state.shape, initializer = state.initializer](Index first, auto piece) {
      RandomKey element;
      std::uint64_t draws = 0;
      const std::function<double()> uniform = [&] { return element.uniform(draws++); };
      for (auto& value : piece) {
        element = key.fork(static_cast<std::uint64_t>(first++));
        draws = 0;
        value = static_cast<typename P::accumulator>(initializer(shape, uniform));
      }
    };
    write_values<P, D>(state, runtime, source, state.initializer.is_pure() ? Repeatable::yes : Repeatable::no);
  }
};

}  // namespace detail
}  // namespace halfstep
