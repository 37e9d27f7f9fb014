// Fine-tunes an EfficientNet or a ResNet on labelled images, evaluates it, and labels new images.
#include "../support/program.hpp"
#include "run.hpp"

int main(int argc, char** argv) {
  using namespace classify_images;
  return run_program<Run>([&] { return parse_flags(argc, argv); });
}
