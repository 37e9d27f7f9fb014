#include <halfstep/vision/pixels.hpp>
#include <halfstep/vision/preprocessing.hpp>
#include <support/device.hpp>

namespace halfstep::test::pixels_cases {

TEST_EACH_PRECISION("pixels that are normalised on the device have the host's bits") {
  // Every level occurs in every channel, and the tasks start at each of the channels.
  std::vector<Image> views(2, Image{13, 23, std::vector<std::uint8_t>(13 * 23 * 3)});
  for (std::size_t i = 0; i < views[0].rgb.size(); ++i) {
    views[0].rgb[i] = static_cast<std::uint8_t>(i);
    views[1].rgb[i] = static_cast<std::uint8_t>(i * i / 7);
  }
  const ImagePreprocessing input;
  const auto context = make_context();
  const auto x = normalize_pixels<P>(context, stack_pixels(views), input.mean, input.deviation);
  CHECK(x.shape() == Shape{2, 13, 23, 3});
  CHECK(x.to_vector() == context.template input<P>(input.normalize<typename P::compute>(views)).to_vector());
}

TEST_CASE("pixels of the wrong shape are refused") {
  const auto context = make_context();
  const auto normalize = [&](const Shape& shape, std::size_t count) {
    return normalize_pixels<Fp32>(context, {shape, std::vector<std::uint8_t>(count)}, {0, 0, 0}, {1, 1, 1});
  };
  CHECK_ERROR(normalize({1, 3, 2, 2}, 12), "[images, height, width, 3]", "[1, 3, 2, 2]");
  CHECK_ERROR(normalize({1, 2, 2, 3}, 11), "needs 12 values, but got 11");
  CHECK(normalize({0, 2, 2, 3}, 0).shape() == Shape{0, 2, 2, 3});
  CHECK_ERROR(stack_pixels(std::vector{Image{1, 1, {1, 2, 3}}, Image{1, 2, {1, 2, 3, 4, 5, 6}}}), "differ in size");
}

}  // namespace halfstep::test::pixels_cases
