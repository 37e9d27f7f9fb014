#include <halfstep/models/conv_net/transformers_image_config.hpp>
#include <halfstep/vision.hpp>
#include <halfstep/vision/exif.hpp>
#include <support/device.hpp>

#include <png.h>

namespace halfstep::test::images_cases {
namespace {

const std::filesystem::path files = data_path("images");

ImageConfig edited(const std::string& model, const char* file, const char* changes) {
  const TemporaryFolder folder;
  std::filesystem::copy(files / model, folder.path());
  detail::Json json = detail::read_json(folder / file);
  json.merge_patch(detail::Json::parse(changes));
  write_file(folder / file, json.dump());
  return read_image_config(folder.path());
}

std::vector<float> photo_for(const ImageConfig& config) {
  return config.preprocessing.normalize(std::vector{config.preprocessing.centre_view(read_image(files / "photo.jpg"))})
      .values;
}

/// The red of each pixel of a PNG that libpng has written from one row of samples.
template <class Sample>
std::vector<int> reds(png_uint_32 format, const std::vector<Sample>& samples) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.format = format;
  png.width = static_cast<png_uint_32>(samples.size()) / PNG_IMAGE_SAMPLE_CHANNELS(format);
  png.height = 1;
  std::string bytes(1000, '\0');
  png_alloc_size_t size = bytes.size();
  REQUIRE(png_image_write_to_memory(&png, bytes.data(), &size, 0, samples.data(), 0, nullptr) != 0);
  const Values red = every(3, decode_image(bytes.substr(0, size)).rgb);
  return {red.begin(), red.end()};
}

}  // namespace

TEST_CASE("each kind of image file gives Pillow's pixels, upright, whatever its name") {
  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator(files / "formats")) {
    const auto expected = reference("images", file.path().filename());
    const Image image = read_image(file);
    CHECK_MESSAGE((Shape{image.height, image.width, 3} == expected.shape && every(1, image.rgb) == expected.values),
                  file.path());
    ++count;
  }
  CHECK(count == 35);
}

TEST_CASE("16-bit samples that use only their lower bits keep their contrast") {
  using Samples = std::vector<std::uint16_t>;
  CHECK(reds(PNG_FORMAT_LINEAR_Y, Samples{20, 220}) == std::vector{20, 220});
  CHECK(reds(PNG_FORMAT_LINEAR_Y, Samples{160, 4095}) == std::vector{10, 255});
  CHECK(reds(PNG_FORMAT_LINEAR_Y, Samples{32768, 32868}) == std::vector{0, 100});
  CHECK(reds(PNG_FORMAT_LINEAR_Y, Samples{255, 4096}) == std::vector{0, 16});
  CHECK(reds(PNG_FORMAT_LINEAR_Y, Samples{32768, 32768}) == std::vector{128, 128});
}

TEST_CASE("a drawing that only alpha holds is laid on a background, and any other picture keeps its colours") {
  using Samples = std::vector<std::uint8_t>;
  CHECK(reds(PNG_FORMAT_GA, Samples{0, 0, 0, 255, 0, 51}) == std::vector{255, 0, 204});
  CHECK(reds(PNG_FORMAT_GA, Samples{255, 0, 255, 255}) == std::vector{0, 255});
  Samples canvas(16);
  canvas.insert(canvas.end(), {0, 255, 0, 255, 100, 255});
  CHECK(reds(PNG_FORMAT_GA, canvas) == std::vector{255, 255, 255, 255, 255, 255, 255, 255, 0, 0, 100});
  CHECK(reds(PNG_FORMAT_GA, Samples{0, 0, 0, 0, 0, 0, 90, 255}) == std::vector{0, 0, 0, 90});
  CHECK(reds(PNG_FORMAT_GA, Samples{255, 0, 255, 255, 255, 255, 0, 255}) == std::vector{255, 255, 255, 0});
  CHECK(reds(PNG_FORMAT_GA, Samples{30, 100, 30, 100}) == std::vector{30, 30});
}

TEST_CASE("a damaged image is an error with its name, and an absurd size is refused from the header") {
  for (const char* name : {"photo.jpg", "formats/progressive.jpg", "formats/alpha.png", "formats/lossy.webp",
                           "formats/alpha.webp", "formats/interlaced.gif", "formats/alpha.bmp"}) {
    const std::string bytes = read_file(files / name);
    for (std::size_t size = 0; size + 2 < bytes.size(); size += 1 + bytes.size() / 150)
      CHECK_ERROR(decode_image(bytes.substr(0, size), "a/b"), "a/b: ");
  }
  std::string png = read_file(files / "formats/alpha.png"), jpeg = read_file(files / "photo.jpg");
  png[png.size() / 2] ^= 1;
  CHECK_ERROR(decode_image(png), "the PNG cannot be decoded");
  CHECK(decode_image(jpeg + "a maker's trailer") == decode_image(jpeg));
  CHECK_ERROR(decode_image(jpeg.substr(0, jpeg.size() / 2) + "\xFF\xD9"), "premature end");
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xF0\x01\xF0\x01");
  CHECK_ERROR(decode_image(jpeg), "61441 x 61441 is above the limit");
  CHECK_ERROR(read_image(files / "huge.png"), "huge.png", "100000 x 100000 is above the limit");
  CHECK_ERROR(decode_image("BMW is a maker of cars"), "is no image", "WebP, GIF and BMP");
  CHECK_ERROR(read_image(files / "absent.png"), "absent.png");
}

TEST_CASE("WebP, GIF and BMP have the same limit on their size, and what cannot be read of them is named") {
  const auto patched = [](const char* name, std::size_t at, const std::string& bytes) {
    return decode_image(read_file(files / "formats" / name).replace(at, bytes.size(), bytes));
  };
  CHECK_ERROR(patched("animated.webp", 24, {"\x00\xF0\x00\x00\xF0\x00", 6}), "61441 x 61441 is above the limit");
  CHECK_ERROR(patched("inset.gif", 6, "\x01\xF0\x01\xF0"), "61441 x 61441 is above the limit");
  CHECK_ERROR(patched("plain.bmp", 18, {"\x01\xF0\0\0\x01\xF0", 6}), "61441 x 61441 is above the limit");
  CHECK_ERROR(patched("plain.bmp", 21, "\x80"), "size is not positive");
  CHECK_ERROR(patched("palette.bmp", 30, "\x01"), "run-length encoding", "PNG");
  CHECK_ERROR(patched("alpha.webp", 30, std::string(20, '\xFF')), "the WebP image cannot be decoded");

  // Pillow too paints black where a palette is too short.
  const Image image = patched("palette.bmp", 46, "\x01");
  const Image whole = read_image(files / "formats/palette.bmp");
  CHECK(image.rgb.size() == whole.rgb.size());
  CHECK(std::count(image.rgb.begin(), image.rgb.end(), 0) > std::ssize(image.rgb) / 2);
}

TEST_CASE("an orientation may be a long, and a damaged one leaves the image as it is") {
  const auto orientation = [](char type, char value, std::size_t size = 26) {
    std::string tiff("II*\0\x08\0\0\0\x01\0\x12\x01?\0\x01\0\0\0?\0\0\0\0\0\0\0", 26);
    tiff[12] = type;
    tiff[18] = value;
    return detail::exif_orientation(tiff.substr(0, size));
  };
  CHECK(orientation(3, 6) == 6);
  CHECK(orientation(4, 8) == 8);
  CHECK(orientation(3, 9) == 1);
  CHECK(orientation(2, 6) == 1);
  for (std::size_t size = 0; size < 20; ++size) CHECK(orientation(3, 6, size) == 1);
}

TEST_CASE("resizing gives Pillow's pixels") {
  const Image photo = read_image(files / "photo.jpg");
  for (int kind = 0; kind < 4; ++kind) {
    for (const auto& [width, height] : {std::pair(37, 211), {330, 50}}) {
      const std::string name = detail::interpolation_names[kind] + std::to_string(width);
      CHECK_MESSAGE(every(101, resize(photo, height, width, static_cast<Interpolation>(kind)).rgb) ==
                        reference("images", name).values,
                    name);
    }
  }
  CHECK_ERROR(resize({2, 2, {1}}, 1, 1), "cannot have 1 bytes");
}

TEST_CASE("changes of colour give Pillow's pixels") {
  const detail::Json cases = detail::read_json(data_path("tasks.json"))["colours"];
  for (const detail::Json& own : cases) {
    const Image before{.height = 4, .width = 4, .rgb = own["before"]};
    const std::vector<double> factors = own["factors"];
    CHECK(detail::with_colours(before, factors[0], factors[1], factors[2]).rgb ==
          own["after"].get<std::vector<std::uint8_t>>());
  }
  REQUIRE(cases.size() == 2);
}

TEST_CASE("a random view depends on the seed, the epoch and the example, and keeps to its limits") {
  Image ramp{200, 200};
  for (int i = 0; i < 200 * 200; ++i)
    ramp.rgb.insert(ramp.rgb.end(), {std::uint8_t(i % 200), std::uint8_t(i / 200), 0});
  const ImagePreprocessing input{.size = 200, .interpolation = Interpolation::nearest};
  const Image first = input.random_view(ramp, 1, 2, 3);
  CHECK(first == input.random_view(ramp, 1, 2, 3));
  for (const Image& other :
       {input.random_view(ramp, 2, 2, 3), input.random_view(ramp, 1, 3, 3), input.random_view(ramp, 1, 2, 4)})
    CHECK(first != other);
  int flipped = 0;
  for (Index example = 0; example < 64; ++example) {
    const Image view = input.random_view(ramp, 1, 0, example, {.min_area = 0.5});
    const int across = view.rgb.end()[-3] - view.rgb[0], width = std::abs(across) + 1,
              height = view.rgb.end()[-2] - view.rgb[1] + 1;
    flipped += across < 0 ? 1 : 0;
    CHECK((width + 1) * (height + 1) >= 200 * 200 / 2);
    CHECK(3 * (std::max(width, height) - 1) <= 4 * (std::min(width, height) + 1));
  }
  CHECK(std::abs(flipped - 32) <= 16);  // Four deviations.
  CHECK(input.random_view(ramp, 1, 0, 0, {1, 1, false}) == ramp);
  CHECK(input.random_view({1, 1, {7, 7, 7}}, 1, 0, 0) == input.centre_view({1, 1, {7, 7, 7}}));
}

TEST_CASE("the preprocessing is read from the model's files, and applied once") {
  for (const std::string name : {"hf_efficientnet", "hf_resnet"})
    CHECK(relative_error(every(13, photo_for(read_image_config(files / name))),
                         reference("images", name + ".pixels").values) <= bound<Fp32>(4, 0));
  const auto white = [](const ImageConfig& config) {
    return config.preprocessing.normalize(std::vector{Image{1, 1, {255, 255, 255}}}).values[0];
  };
  const auto with = [&](const char* changes) {
    return white(edited("hf_efficientnet", "preprocessor_config.json", changes));
  };
  CHECK(std::abs(white(read_image_config(files / "resnet18")) - 2.2489) < 5e-5);
  CHECK(std::abs(with(R"({"image_mean": 0.485, "image_std": 0.229})") - 9.82056) < 5e-6);
  CHECK(std::abs(with(R"({"image_mean": 0.485, "image_std": 0.229, "include_top": false})") - 2.2489) < 5e-5);
  CHECK(with(R"({"rescale_factor": 0.5, "rescale_offset": true, "do_normalize": false, "include_top": false})") ==
        126.5F);
}

TEST_CASE("Keras's momentum weighs the old value; and settings that we cannot follow are refused") {
  CHECK(std::abs(detail::plan_of(read_image_config(files / "hf_efficientnet")).norm.momentum - 0.01) < 1e-15);
  CHECK_ERROR(edited("resnet18", "config.json", R"({"architecture": "resnet50d"})"), "'resnet50d' is not supported");
  CHECK_ERROR(edited("resnet18", "config.json", R"({"model_args": {"output_stride": 8}})"), "model_args.output_stride");
  CHECK_ERROR(edited("resnet18", "config.json", R"({"pretrained_cfg": {"crop_mode": "border"}})"), "'border'");
  CHECK_ERROR(edited("resnet18", "config.json", R"({"label_names": ["a"]})"), "1 names for 3 classes");
  CHECK_ERROR(edited("hf_resnet", "config.json", R"({"model_type": "bert"})"), "'bert' is not supported for images");
  CHECK_ERROR(edited("hf_resnet", "config.json", R"({"depths": [1]})"), "hidden_sizes", "1 numbers");
  CHECK_ERROR(edited("hf_efficientnet", "preprocessor_config.json", R"({"size": {"width": 9}})"), "only squares");
}

TEST_CASE("an image model's absurd numbers of layers, labels and pixels are refused from its files") {
  CHECK_ERROR(edited("hf_efficientnet", "config.json",
                     R"({"depth_coefficient": 16, "num_block_repeats": [9, 9, 9, 9, 9, 9, 9]})"),
              "num_block_repeats", "1008 layers are above the limit of 1000");
  CHECK_ERROR(edited("hf_resnet", "config.json", R"({"depths": [200, 200, 200, 200, 200, 1]})"), "depths",
              "1001 layers");
  CHECK_ERROR(edited("resnet18", "config.json", R"({"num_classes": 16000000, "label_names": null})"), "num_classes",
              "above the limit");
  CHECK_ERROR(edited("resnet18", "config.json", R"({"pretrained_cfg": {"input_size": [3, 60000, 60000]}})"),
              "pretrained_cfg", "60000");
  CHECK_ERROR(edited("hf_resnet", "preprocessor_config.json", R"({"size": {"shortest_edge": 16000000}})"),
              "preprocessor_config.json", "16000000");
}

TEST_CASE("top-k accuracy and global average precision") {
  const HostTensor<float> scores{{3, 4}, {1, 4, 3, 2, 5, 5, 0, 9, 0, 1, 2, 3}};
  CHECK(top_classes(scores, 2).values == std::vector{1, 2, 3, 0, 3, 2});
  CHECK(top_k_accuracy(scores, std::vector{1, 0, 1}, 2) == 2.0 / 3);
  CHECK(top_k_accuracy(scores, std::vector{1, 0, 1}, 9) == 1);
  // By confidence: right, of no class, wrong, right. scikit-learn's average precision is 3/4, over 2 of the 3.
  CHECK(global_average_precision(std::vector{7, 2, 2, 5}, std::vector{0.1F, 0.9F, 0.8F, 0.5F},
                                 std::vector{7, 2, -1, 4}) == 0.5);
  CHECK(global_average_precision(std::vector{1, 1}, std::vector{1.0F, 1.0F}, std::vector{1, 0}) == 0.25);
  CHECK_ERROR(global_average_precision(std::vector{1}, std::vector{1.0F}, std::vector{-1}), "not negative");
}

TEST_CASE("balanced sampling draws 80,000 long-tailed classes alike, and in time every example") {
  constexpr int classes = 80'000;
  std::vector<std::int32_t> labels;
  for (int i = 0; i < classes; ++i) labels.insert(labels.end(), i < 20'000 ? 5 : 1, 203'094 - 2 * i);
  const BalancedSampler sampler(labels, 1);
  std::vector<int> draws(classes), seen(labels.size());
  for (Index epoch = 0; epoch < 3; ++epoch) {
    for (Index row = 0; row < sampler.size(); ++row)
      ++draws[(203'094 - labels[sampler(row, epoch)]) / 2], ++seen[sampler(row, epoch)];
  }
  CHECK(std::count(draws.begin(), draws.end(), 6) == classes);
  CHECK(std::count(seen.begin(), seen.end(), 0) == 0);
}

TEST_CASE_TEMPLATE("real image models agree from the JPEG file onward", P, Fp32, Fp16, Bf16) {
  if (std::getenv("HALFSTEP_TEST_HUB") == nullptr) {
    std::puts("SKIPPED: real image models; HALFSTEP_TEST_HUB=1 downloads them");
    return;
  }
  std::map<std::string, int> models{{"timm/resnet18.a1_in1k", 18}, {"microsoft/resnet-50", 50}};
  if (std::getenv("HALFSTEP_TEST_HUB") == std::string("all")) {
    // Without the layers of squeeze-excitation, whose errors the gates damp.
    models.insert({{"timm/efficientnet_b0.ra_in1k", 50},
                   {"timm/tf_efficientnet_b0.ns_jft_in1k", 50},
                   {"timm/efficientnet_b3.ra2_in1k", 79}});
  } else {
    std::puts("SKIPPED: real EfficientNets; HALFSTEP_TEST_HUB=all downloads them");
  }
  for (const auto& [name, layers] : models) {
    const auto folder = fetch_model(name);
    const Context<Cpu> context({.inference = true});
    ImageClassifier<P> model(read_image_config(folder));
    const LoadReport report = load_pretrained(context, model, folder);
    CHECK((report.fresh.empty() && report.unused.empty()));
    const std::vector<float> pixels = photo_for(model.config());
    const Index side = model.config().preprocessing.size;
    CHECK(relative_error(every(499, pixels), reference("images", name + ".pixels").values) <= bound<Fp32>(4, 0));
    const double error = relative_error(model(context.input<P>(pixels, {1, side, side, 3})).to_vector(),
                                        reference("images", name + ".logits").values);
    MESSAGE(name, " in ", precision_name<P>(), ", relative error of the logits: ", error);
    // Each layer rounds its weights, its norm's, and two results.
    CHECK(error <= std::sqrt(4.0 * layers) * bound<P>(1, std::sqrt(9 * 512)));
  }
}

}  // namespace halfstep::test::images_cases
