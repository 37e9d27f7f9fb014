// Fine-tunes BERT or one of its relatives to answer questions, evaluates it, and answers new ones.
#include "../support/program.hpp"

int main(int argc, char** argv) {
  return examples::run_program<halfstep::QuestionAnswering, halfstep::QuestionAnsweringOptions>(argc, argv);
}
