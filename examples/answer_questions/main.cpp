// Fine-tunes a pretrained model to answer questions, evaluates it, and answers new ones.
#include "../support/program.hpp"

int main(int argc, char** argv) {
  return examples::run_program<halfstep::QuestionAnswering, halfstep::QuestionAnsweringOptions>(argc, argv);
}
