// Fine-tunes BERT or one of its relatives on the texts of a CSV file, evaluates it, and labels new texts.
#include "../support/program.hpp"
#include "run.hpp"

int main(int argc, char** argv) {
  using namespace classify_text;
  return run_program<Run>([&] {
    std::optional<Flags> flags = parse_flags(argc, argv);
    if (!flags || !flags->train.empty()) return flags;
    // A saved regression head gives the targets' own units, and in bf16 all the years from 2005 to 2011 are 2008.
    flags->folder = hs::fetch_model(flags->model, {.log = say}).string();
    if (flags->precision.empty() && hs::read_bert_config(flags->folder).problem == hs::Problem::regression)
      flags->precision = "fp32";
    return flags;
  });
}
