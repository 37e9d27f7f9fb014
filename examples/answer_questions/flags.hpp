#pragma once

#include "../support/flags.hpp"

namespace answer_questions {

using namespace examples;

/// flags.cpp describes each.
struct Flags : SharedFlags {
  std::optional<std::int64_t> overlap, max_question_length;
  std::int64_t max_answer_length = 30;
  std::optional<double> null_threshold, keep_answerless;
};

/// Returns nothing after printing the help, and throws if the flags are wrong.
std::optional<Flags> parse_flags(int argc, char** argv);

}  // namespace answer_questions
