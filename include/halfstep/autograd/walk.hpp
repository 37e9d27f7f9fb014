#pragma once

#include <halfstep/autograd/parameter.hpp>
#include <halfstep/autograd/paths.hpp>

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

}  // namespace halfstep
