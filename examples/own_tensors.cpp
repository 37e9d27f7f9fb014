// Values that live in your memory or another library's, as a model's input and output. Nothing is copied.
#include <halfstep/dlpack.hpp>
#include <halfstep/halfstep.hpp>

#include <iostream>

namespace hs = halfstep;
using P = hs::Precision<hs::bfloat16, float>;
using Fp32 = hs::Precision<float>;

int main() {
  const hs::Context<hs::Cpu> context({.inference = true});
  hs::Linear<P> layer(3, 1, {.bias = false, .initializer = hs::init::constant(2)});
  context.initialize(layer);

  // A view has the type of your array. `cast` takes it to the model's.
  const std::vector<float> rows{1, 2, 3, 4, 5, 6};
  const auto x = context.input<Fp32>(context.view(rows.data(), {2, 3}));
  const auto y = layer(hs::cast<P>(x));

  // Whoever takes this calls its deleter, as at::fromDLPack in PyTorch does.
  DLManagedTensor* lent = hs::to_dlpack(y.tensor());

  // Here a second context stands in for the other library.
  const hs::Context<hs::Cpu> other;
  const auto z = other.input<P>(hs::from_dlpack<hs::bfloat16>(other, lent));

  const bool shared = x.tensor().data() == rows.data() && z.tensor().data() == y.tensor().data();
  const std::vector<float> sums = z.to_vector();
  std::cout << "got " << sums[0] << " and " << sums[1] << (shared ? ", without a copy\n" : ", from a copy\n");
  return shared && sums == std::vector<float>{12, 30} ? 0 : 1;
}
