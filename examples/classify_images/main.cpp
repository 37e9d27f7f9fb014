// Fine-tunes an image model on images, evaluates it, and labels new images.
#include "../support/program.hpp"

int main(int argc, char** argv) {
  return examples::run_program<halfstep::ImageClassification, halfstep::ImageClassificationOptions>(argc, argv);
}
