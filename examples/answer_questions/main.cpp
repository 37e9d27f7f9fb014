// Fine-tunes BERT or one of its relatives to find answers in passages, evaluates it, and answers new questions.
#include "../support/program.hpp"
#include "run.hpp"

int main(int argc, char** argv) {
  using namespace answer_questions;
  return run_program<Run>([&] { return parse_flags(argc, argv); });
}
