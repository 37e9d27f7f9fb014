#include "../support/command_line.hpp"

bool examples::parse_flags(int argc, char** argv, Flags<hs::QuestionAnsweringOptions>& flags) {
  hs::QuestionAnsweringOptions& task = flags.task;
  CLI::App app(R"(Fine-tunes a pretrained model to find answers in passages, on SQuAD or Natural Questions.

Examples:
  answer_questions --train train.json --valid dev.json --output my-reader
  answer_questions --model my-reader --predict questions.csv --output answers
)");
  describe_inputs(app, flags, "JSON, JSON Lines, CSV or Parquet");
  app.add_option("--max-length", task.max_length,
                 "Tokens in a window, the question's included; by default the model's, or 384")
      ->check(positive);
  app.add_option("--overlap", task.overlap,
                 "Tokens that neighbouring windows share; by default the model's, or a third of a window")
      ->check(not_negative);
  app.add_option("--max-question-length", task.max_question_length,
                 "Tokens to keep; by default the model's, or a sixth of a window")
      ->check(positive);
  app.add_option("--max-answer-length", task.max_answer_length,
                 "Tokens in a predicted answer; by default as many as the longest training answer has, and at least 30")
      ->check(positive);
  app.add_option("--null-threshold", task.null_threshold,
                 "Give no answer when that outscores the best one by more than this; by default the model's, which "
                 "training chooses on the validation questions")
      ->check(number("a number", [](double /*x*/) { return true; }));
  app.add_option("--keep-answerless", task.keep_answerless,
                 "The share of windows without an answer to train on; by default 1, or 0.02 for Natural Questions")
      ->check(number("from 0 to 1", [](double x) { return x >= 0 && x <= 1; }))
      ->needs("--train");
  app.get_option("--skip-faulty")->needs("--train");
  describe_submission(app, flags);
  describe_text_training(app, flags);
  return parse(app, flags, argc, argv);
}
