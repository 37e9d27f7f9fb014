#include "flags.hpp"

#include "../support/command_line.hpp"

namespace answer_questions {

std::optional<Flags> parse_flags(int argc, char** argv) {
  Flags f;
  CLI::App app("Fine-tunes BERT or one of its relatives to find answers in passages, on SQuAD or Natural Questions.");
  describe_inputs(app, f, "JSON or JSON Lines");
  app.add_option("--max-length", f.max_length, "Tokens in a window, the question's included; by default 384")
      ->check(positive);
  app.add_option("--overlap", f.overlap, "Tokens that neighbouring windows share; by default a third of a window")
      ->check(not_negative);
  app.add_option("--max-question-length", f.max_question_length, "Tokens to keep; by default a sixth of a window")
      ->check(positive);
  app.add_option("--max-answer-length", f.max_answer_length, "Tokens in a predicted answer")->check(positive);
  app.add_option("--null-threshold", f.null_threshold,
                 "Give no answer when that outscores the best one by more than this; by default 0 if the model or the "
                 "data has questions without answers")
      ->check(number("a number", [](double /*x*/) { return true; }));
  app.add_option("--keep-answerless", f.keep_answerless,
                 "The share of windows without an answer to train on; by default 1, or 0.02 for Natural Questions")
      ->check(number("from 0 to 1", [](double x) { return x >= 0 && x <= 1; }))
      ->needs("--train");
  app.add_flag("--skip-faulty", f.skip_faulty, "Leave out training questions whose labels are faulty, and count them")
      ->needs("--train");
  describe_text_training(app, f);
  return parse(app, f, argc, argv) ? std::optional(f) : std::nullopt;
}

}  // namespace answer_questions
