#pragma once

namespace halfstep::test {

template <class Signature>
class FunctionRef;

/// Refers to a lambda for the length of a call. The tests pass on a thousand, and a std::function for each, or a
/// function template, takes much longer to compile.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class F>
  FunctionRef(const F& f) : f_(&f), call_(&call<F>) {}

  Result operator()(Arguments... arguments) const { return call_(f_, arguments...); }

 private:
  template <class F>
  static Result call(const void* f, Arguments... arguments) {
    return (*static_cast<const F*>(f))(arguments...);
  }

  const void* f_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace halfstep::test
