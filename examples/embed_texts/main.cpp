// Fine-tunes a pretrained model on matching texts, measures its retrieval, and embeds new texts.
#include "../support/program.hpp"

int main(int argc, char** argv) {
  return examples::run_program<halfstep::TextEmbedding, halfstep::TextEmbeddingOptions>(argc, argv);
}
