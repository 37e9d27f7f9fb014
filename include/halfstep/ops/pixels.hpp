#pragma once

#include <halfstep/autograd/op.hpp>
#include <halfstep/backend/kernels/pixels.hpp>

#include <array>

namespace halfstep {

/// A model's input from 8-bit images of [images, height, width, 3]: (value / 255 - mean) / deviation, for each channel.
/// The images reach the device as bytes. The result has the bits of `ImagePreprocessing::normalize`.
template <class P, class D>
Activation<P, D> normalize_pixels(const Context<D>& context, const HostTensor<std::uint8_t>& rgb,
                                  const std::array<double, 3>& mean, const std::array<double, 3>& deviation) {
  using T = typename P::compute;
  using Kernel = detail::kernel::LookUpPixels<T>;
  const detail::Op<P, D> op("normalize_pixels", detail::runtime_of(context));
  op.check(rgb.shape.rank() == 4 && rgb.shape[3] == Kernel::channels,
           "needs [images, height, width, 3], but got the shape ", rgb.shape);
  op.check(std::ssize(rgb.values) == rgb.shape.elements(), "the shape ", rgb.shape, " needs ", rgb.shape.elements(),
           " values, but got ", rgb.values.size());
  std::vector<T> entries;
  for (int channel = 0; channel < Kernel::channels; ++channel) {
    for (int level = 0; level < Kernel::levels; ++level)
      entries.push_back(detail::convert<T>((level / 255.0 - mean[channel]) / deviation[channel]));
  }
  const auto out = op.allocate(rgb.shape.elements());
  const auto bytes = detail::Buffer<std::uint8_t>::copy_of(op.runtime, rgb.values);
  const auto table = detail::Buffer<T>::copy_of(op.runtime, entries);
  op.launch(Kernel{{out.size()}, bytes.data(), table.data(), out.data()});
  return context.template input<P>(Tensor<T, D>(out, rgb.shape));
}

}  // namespace halfstep
