#pragma once

// The files named *_device_test.cpp are compiled once for each device, which they know as D.
#include <doctest/doctest.h>
#include <halfstep/halfstep.hpp>
#include <support/files.hpp>
#include <support/reference.hpp>

#ifdef HALFSTEP_WITH_CUDA
#include <cuda_profiler_api.h>
#include <halfstep/cuda.hpp>
#include <support/uploads.hpp>
#endif

#ifdef HALFSTEP_WITH_XLA
#include <halfstep/xla.hpp>
#endif

#include <cmath>
#include <limits>
#include <random>
#include <vector>

namespace halfstep::test {

#ifdef HALFSTEP_WITH_CUDA
using D = Cuda;
#elif defined(HALFSTEP_WITH_XLA)
using D = Xla;
#else
using D = Cpu;
#endif

using Fp32 = Precision<float>;
using Fp16 = Precision<half>;
using Bf16 = Precision<bfloat16>;
using PureBf16 = Precision<bfloat16, bfloat16>;
using Int16 = Precision<bfloat16, float, Products::int16>;
using Int8 = Precision<bfloat16, float, Products::int8>;
using Fp64 = Precision<double>;
using Values = std::vector<double>;

inline constexpr double inf = std::numeric_limits<double>::infinity(), nan = std::numeric_limits<double>::quiet_NaN();

template <class Device = D>
Context<Device> make_context(std::uint64_t seed = 1) {
  return Context<Device>({.seed = seed, .separate_allocations = true});
}

/// Xla says so whenever it meets a new program, which is no complaint.
inline bool is_about_compiling(std::string_view line) { return line.starts_with("Compiling program"); }

/// The largest relative error of one rounding to T.
template <class T>
inline constexpr double roundoff = 1.0 / static_cast<double>(std::uint64_t{1} << NumberTraits<T>::digits);

/// The relative error allowed after so many roundings to the compute type and operations in the accumulator's.
template <class P>
constexpr double bound(double roundings, double operations = 16) {
  return roundings * roundoff<typename P::compute> + operations * roundoff<typename P::accumulator>;
}

/// |actual - expected| / |expected|, in the Euclidean norm. Anything not finite gives NaN, which fails a comparison.
template <class A, class B = Values>
double relative_error(const A& actual, const B& expected) {
  REQUIRE(actual.size() == expected.size());
  double difference = 0, size = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    difference += std::pow(static_cast<double>(actual[i]) - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return difference == 0 ? 0 : std::sqrt(difference / size);
}

/// Multiples of 1/32 in [-2, 2], which every precision holds exactly.
inline Values random_values(Index count, unsigned seed) {
  std::mt19937 random(seed);
  Values values(count);
  for (double& value : values) value = static_cast<double>(random() % 129) / 32 - 2;
  return values;
}

/// Such values from a formula, which tests/reference/make_training.py has too.
inline Values sequence(Index count, Index seed) {
  Values values;
  for (Index i = 1000 * seed; std::ssize(values) < count; ++i)
    values.push_back(static_cast<double>((i * i * 7 + i * 3) % 1009 % 129) / 32 - 2);
  return values;
}

/// For references that store only a sample.
template <class T>
Values every(std::size_t step, const std::vector<T>& all) {
  Values sample;
  for (std::size_t i = 0; i < all.size(); i += step) sample.push_back(all[i]);
  return sample;
}

/// A model that is only its inputs, for taking gradients with respect to them.
template <class P, class Device = D>
struct Leaves {
  Context<Device> context = make_context<Device>();
  std::vector<Parameter<P, Device>> x;

  Leaves(const std::vector<HostTensor<double>>& tensors) {
    for (const auto& tensor : tensors) x.emplace_back(tensor.shape);
    context.initialize(*this);
    for (std::size_t i = 0; i < x.size(); ++i) x[i].assign(tensors[i].values);
  }
  Leaves(const Values& values) : Leaves({HostTensor<double>{{std::ssize(values)}, values}}) {}

  Activation<P, Device> operator[](std::size_t i) const { return x[i].use(context); }
  Activation<P, Device> constant(const Values& values) const {
    return context.template input<P>(values, {std::ssize(values)});
  }
  void visit(auto&& f) { f("x", x); }
};

/// All of a model's values or gradients, in the order of their names.
template <class Model>
Values flatten(Model& model, bool gradients) {
  std::map<std::string, Values> parts;
  for_each_parameter(model, [&](const std::string& path, auto& parameter) {
    const auto values = gradients ? parameter.gradient() : parameter.values();
    parts[path].assign(values.begin(), values.end());
  });
  Values all;
  for (const auto& part : parts) all.insert(all.end(), part.second.begin(), part.second.end());
  return all;
}
template <class Model>
Values weights_of(Model& model) {
  return flatten(model, false);
}
template <class Model>
Values gradients_of(Model& model) {
  return flatten(model, true);
}

}  // namespace halfstep::test

TYPE_TO_STRING(halfstep::test::Fp32);
TYPE_TO_STRING(halfstep::test::Fp16);
TYPE_TO_STRING(halfstep::test::Bf16);
TYPE_TO_STRING(halfstep::test::PureBf16);
TYPE_TO_STRING(halfstep::test::Int16);
TYPE_TO_STRING(halfstep::test::Int8);
TYPE_TO_STRING(halfstep::test::Fp64);

#define TEST_EACH_PRECISION(name) TEST_CASE_TEMPLATE(name, P, Fp32, Fp16, Bf16)
/// For a case that uses bf16 or tf32 without Bf16 in its name, so that older GPUs leave it out too.
#define TEST_WITH_BF16(name) TEST_CASE((name)*doctest::test_suite("bf16"))
