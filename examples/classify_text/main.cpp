// Fine-tunes a pretrained model on texts, evaluates it, and labels new texts.
#include "../support/program.hpp"

int main(int argc, char** argv) {
  return examples::run_program<halfstep::TextClassification, halfstep::TextClassificationOptions>(argc, argv);
}
