// Fine-tunes a pretrained model to find named entities, evaluates it, and tags new texts.
#include "../support/program.hpp"

int main(int argc, char** argv) {
  return examples::run_program<halfstep::TokenTagging, halfstep::TokenTaggingOptions>(argc, argv);
}
