// The library's side of compare_interop.py, which builds it.
#include <halfstep/dlpack.hpp>
#include <halfstep/halfstep.hpp>

#include <string>

namespace hs = halfstep;
using Fp16 = hs::Precision<hs::half, float>;

namespace {

const hs::Context<>& context() {
  static const hs::Context<> only({.threads = 1});
  return only;
}

std::string error_text;

template <class T>
DLManagedTensor* apply(DLManagedTensor* input, bool square) {
  const auto x = context().input<hs::Precision<T>>(hs::from_dlpack<T>(context(), input));
  return hs::to_dlpack((square ? x * x : x).tensor());
}

struct Training {
  hs::ParameterView<Fp16> view;
  hs::AdamW optimizer{view, {.lr = 0.01, .weight_decay = 0.1, .clip_norm = 1}};
  hs::DynamicScaler scaler{{.scale = 0x1p20, .growth_interval = 5}};
};

}  // namespace

extern "C" {

/// The input itself, or its square. Null after an error, and then the input is still the caller's.
DLManagedTensor* through_halfstep(DLManagedTensor* input, const char* type, bool square) try {
  const std::string name = type;
  return (name == "float16"    ? apply<hs::half>
          : name == "bfloat16" ? apply<hs::bfloat16>
          : name == "float32"  ? apply<float>
                               : apply<double>)(input, square);
} catch (const hs::Error& error) {
  error_text = error.what();
  return nullptr;
}

const char* last_error() { return error_text.c_str(); }
hs::Index bytes_held() { return context().memory().bytes; }

void narrow(hs::Index size, const float* values, hs::half* halves, hs::bfloat16* bfloats) {
  context().convert(values, halves, size), context().convert(values, bfloats, size);
}

Training* begin_training(hs::Index size, float* weights, hs::half* copy, const hs::half* gradient) {
  return new Training{{context(), {size}, {.weights = weights, .compute_weights = copy, .compute_gradient = gradient}}};
}

/// Whether the step was skipped.
bool train(Training* run, void (*backward)(const double* scale)) {
  run->scaler.backward(context(), run->view, backward);
  return run->scaler.step(run->optimizer).skipped();
}

void end_training(Training* run) { delete run; }
}
