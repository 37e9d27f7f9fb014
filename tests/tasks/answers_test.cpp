// The parts of the task of answering questions.
#include <support/device.hpp>

#include <halfstep/tasks/questions/decoding.hpp>
#include <halfstep/tasks/questions/natural_metrics.hpp>
#include <halfstep/tasks/questions/question_files.hpp>
#include <halfstep/tasks/questions/squad_metrics.hpp>

namespace halfstep::test::answers_cases {
namespace {

using namespace detail::tasks::question_task;

std::vector<Question> parse(const std::string& text) {
  const TemporaryFolder folder;
  write_file(folder / "data.json", text);
  std::vector<Question> questions;
  const detail::Spools spools;
  const QuestionFile file({folder / "data.json", spools.data}, spools, {.log = [](std::string_view /*line*/) {}});
  file.for_each(true, [&](Question question) { questions.push_back(std::move(question)); });
  return questions;
}

/// Logits of 1 at the window's own labels.
std::vector<float> perfect_logits(const Window& window) {
  std::vector<float> logits(2 * window.ids.size());
  logits[2 * window.start] = logits[2 * window.end + 1] = 1;
  return logits;
}

// Words 3 to 9 are a paragraph, and 9 to 21 a table whose second row is a candidate too.
Question natural(const std::string& annotations) {
  return parse(R"({"example_id": -7, "question_text": "q", "document_text": "<H1> x </H1> )"
               R"(<P> a b\u00a0c < d </P> <Table> <Tr> e </Tr> <Tr> <Td> f </Td> g h </Tr> </Table> y", )"
               R"("long_answer_candidates": [{"start_token": 3, "end_token": 9, "top_level": true}, )"
               R"({"start_token": 9, "end_token": 21, "top_level": true}, )"
               R"({"start_token": 13, "end_token": 20, "top_level": false}], "annotations": [)" +
               annotations + "]}")[0];
}

std::string annotation(Words whole, const std::vector<Words>& parts = {}, const char* verdict = "NONE") {
  const auto span = [](const Words& words) {
    return detail::Json{{"start_token", words.first}, {"end_token", words.end}};
  };
  detail::Json entry{
      {"long_answer", span(whole)}, {"short_answers", detail::Json::array()}, {"yes_no_answer", verdict}};
  for (const Words& part : parts) entry["short_answers"].push_back(span(part));
  return entry.dump();
}

}  // namespace

TEST_CASE("exact match and F1 are those of the official script in transformers") {
  for (const auto& entry : detail::read_json(data_path("answers.json"))) {
    INFO(entry.dump());
    const Match match = best_match(entry[0].get<std::string>(), entry[1].get<std::vector<std::string>>());
    CHECK(match.exact == entry[2].get<double>());
    CHECK(std::abs(match.f1 - entry[3].get<double>()) <= 4 * roundoff<double>);
  }
}

TEST_CASE("SQuAD's nested and flat forms give the same questions") {
  const std::string answered = R"("id": "x", "question": "q", "answers": [{"text": " b", "answer_start": 2}])";
  const std::string flat =
      R"({"context": "é☃ b", "id": "x", "question": "q", "answers": {"text": [" b"], "answer_start": [2]}})";
  const std::string none = R"({"context": "é☃ b", "question": "r", "answers": {"text": [], "answer_start": []}})";
  const std::string forms[] = {"\xEF\xBB\xBF{\"data\": [{\"paragraphs\":\r\n[{\"context\": \"é☃ b\", \"qas\": [{" +
                                   answered + R"(}, {"question": "r", "is_impossible": true}]}]}]})",
                               flat + "\r\n\r\n" + none, "[" + flat + ",\n" + none + "]\n",
                               "{\"data\": [" + flat + "," + none + "]}\n"};
  for (const std::string& text : forms) {
    const auto questions = parse(text);
    REQUIRE(questions.size() == 2);
    CHECK(questions[0].fault.empty());
    CHECK(questions[0].id == "x");
    CHECK(questions[0].span == TextSpan{6, 7});
    CHECK_FALSE(questions[1].span);
  }
}

TEST_CASE("a question is the same in a table, and however its answer is written") {
  for (const char* text : {
           R"({"context": "é☃ [b]", "question": "q", "answer_text": "[b]", "answer_start": 3.0}
              {"context": "data", "question": "r", "answer_text": null, "answer_start": NaN})",
           R"([{"context": "é☃ [b]", "question": "q", "answers": {"text": "[b]", "answer_start": "3"}},
               {"context": "\\\"data\": [", "question": "r", "answers": [], "data": "x"}])",
           "context,question,answer_text,answer_start\né☃ [b],q,[b],3.0\na,r,,\n",
           "context,question,answer_text,answer_start\né☃ [b],q,[b],3E+00\na,r,,-1.0\n",
           "Question;Context;Answer;Answer_Start;is_impossible\nq;é☃ [b];[b];3;FALSE\nr;a;;-1;1\n",
           "context\tquestion\tanswers\tanswer_start\né☃ [b]\tq\t['[b]']\t[3.]\na\tr\t[]\t[]\n",
           "context|question|answers\né☃ [b]|q|[{'text': np.str_('[b]'), 'answer_start': np.int32(3)}]\na|r|[]\n",
           "context|question|answers\né☃ [b]|q|{\"text\": [\"\\u005Bb]\"], \"answer_start\": [3]}\na|r|[]\n",
       }) {
    CAPTURE(std::string(text));
    const auto questions = parse(text);
    REQUIRE(questions.size() == 2);
    CHECK(questions[0].fault.empty());
    CHECK(questions[0].text == "q");
    CHECK(questions[0].span == TextSpan{6, 9});
    CHECK_FALSE(questions[0].has_moved_answer);
    CHECK(questions[1].answers.empty());
  }
}

TEST_CASE("an answer that is right beside its offset is used, unless it is as near on the other side") {
  const auto at = [](const char* answer, int start) {
    const detail::Json record{
        {"context", "ab é☃é☃é at five, x y x"}, {"question", "q"}, {"answer_text", answer}, {"answer_start", start}};
    return parse(record.dump())[0];
  };
  for (int start = 0; start < 20; ++start) {
    CAPTURE(start);
    const Question question = at("at five", start);
    const bool within_reach = std::abs(start - 9) <= 3;
    CHECK(question.fault.empty() == within_reach);
    CHECK(question.has_moved_answer == (within_reach && start != 9));
    if (within_reach) CHECK(question.span == TextSpan{16, 23});
  }
  CHECK(at(" at five", 9).span == TextSpan{16, 23});
  CHECK(at("     at five ", 4).span == TextSpan{16, 23});
  CHECK(at(" ab", 0).span == TextSpan{0, 2});
  CHECK(at("x", 19).span == TextSpan{25, 26});
  CHECK(at("x", 21).span == TextSpan{29, 30});
  CHECK(at("x", 20).fault.starts_with("the answer \"x\" is not at character 20"));
}

TEST_CASE("the original form of Natural Questions gives the questions of the simplified one") {
  const std::string rest = R"("example_id": 1, "question_text": "q", "long_answer_candidates": [)"
                           R"({"start_byte": 0, "end_byte": 30, "start_token": 0, "end_token": 4}], "annotations": [)" +
                           annotation({0, 4}, {{2, 3}}) + "]}";
  const Question simplified = parse(R"({"document_text": "<Td_colspan=2> _a b </Td>", )" + rest)[0];
  const Question original = parse(
      R"({"document_html": "<td colspan=2>", "document_tokens": [{"token": "<Td colspan=2>", "html_token": true}, )"
      R"({"token": " a"}, {"token": "b"}, {"token": "</Td>"}], )" +
      rest)[0];
  CHECK(*original.passage == *simplified.passage);
  CHECK(original.span == simplified.span);
  CHECK(text_at(*original.passage, original.span.value()) == "b");
}

TEST_CASE("faults in a file are named with their place") {
  const auto with = [](const std::string& rest) {
    return parse("\n{\"context\": \"é b\", \"question\": \"q\", " + rest + "}\n\n");
  };
  CHECK(with(R"("answers": [{"text": "b", "answer_start": 6}])")[0].fault ==
        R"(the answer "b" is not at character 6, where the passage has ""; it is at 2)");
  CHECK(with(R"("answers": [{"text": "b", "answer_start": 2}, {"text": "c", "answer_start": 0}])")[0].fault ==
        R"(the answer "c" is not at character 0, where the passage has "é")");
  CHECK(with(R"("answers": [{"text": "b", "answer_start": -1}])")[0].fault ==
        R"(the answer "b" has the answer_start -1)");
  CHECK(with(R"("answers": [{"text": " ", "answer_start": 1}])")[0].fault == "an answer is blank");
  CHECK(with(R"("answers": {"text": ["b"]})")[0].fault == R"(the answer "b" has the answer_start null)");
  CHECK(with(R"("answers": {"text": [""], "answer_start": [-1]})")[0].answers.empty());
  CHECK_ERROR(natural(""), "annotations", "empty");
  CHECK_ERROR(with(R"("answers": [], "is_impossible": false)"), "line 2", "is_impossible");
  CHECK_ERROR(with(R"("id": 1)"), "line 2, at answers", "expected a list");
  CHECK(with(R"("id": 7.0, "answers": [])")[0].id.dump() == "7");
  CHECK_ERROR(parse("context,question,answers\n"), "has no questions");
  CHECK_ERROR(parse("[]"), "has no questions");
  CHECK_ERROR(parse("{\"text\": 1}"), "'context'");
  CHECK_ERROR(parse("[]\n{\n"), "line 2", "invalid JSON");
  CHECK_ERROR(with(R"("answers": [{"txt": "b"}])"), "at answers[0]", "no \"text\"");
  CHECK_ERROR(parse(R"({"data": [[], []])"), "byte 18", "invalid JSON");
  CHECK_ERROR(parse(R"({"data": [[], )"), "truncated");
  CHECK_ERROR(parse(R"({"data": [[] []]})"), "byte 13", "expected ',' or ']'");
  CHECK_ERROR(parse(R"({"title": ?, "data": []})"), "byte 11", "invalid JSON");
  CHECK_ERROR(parse(R"({"data": [], "title": ?})"), "byte 23", "invalid JSON");
  CHECK_ERROR(parse("{\"data\": [[],\r\n{\"paragraphs\": [\r\n{\"context\": 1}]}]}"),
              "data.json, at data[1].paragraphs[0].context");
  CHECK_ERROR(parse("context,question\na,b\n"), "\"answer_text\" and \"answer_start\"");
  CHECK_ERROR(parse("context,question,answers\na,b,[{oops\n"), "line 2, in the column \"answers\"", "invalid JSON");
  CHECK_ERROR(natural(annotation({3, 23})), "annotations[0].long_answer", "22 words");
  CHECK(natural(annotation({4, 9})).fault == "the long answer [4, 9) is none of the candidates");
  CHECK(natural(annotation({3, 9}, {{11, 12}})).fault == "the short answer [11, 12) is not text of the long answer");
}

TEST_CASE("any answer that is marked in a window decodes to its own text") {
  std::mt19937 random(1);
  for (const char* model : {"tiny-bert", "tiny-xlnet"}) {
    const Tokenizer tokenizer = Tokenizer::load(data_path(model));
    const bool xlnet = model == std::string("tiny-xlnet");
    WindowCutter cutter(tokenizer, {.length = 20, .overlap = 6, .question_length = 3, .passage_first = xlnet});
    int held = 0;
    for (int trial = 0; trial < 60; ++trial) {
      std::string passage;
      std::vector<TextSpan> words;
      for (auto count = 1 + random() % 30; count > 0; --count) {
        const auto begin = static_cast<std::int32_t>(passage.size());
        passage += std::array{"a", "Bé", "cde", "z"}[random() % 4];
        words.push_back({begin, static_cast<std::int32_t>(passage.size())});
        passage += random() % 4 == 0 ? "  " : " ";
      }
      const std::size_t first = random() % words.size(), last = std::min(words.size() - 1, first + random() % 8);
      Question question{"", {}, trial % 2 == 0 ? "a" : " a b c d e", std::make_shared<const std::string>(passage)};
      question.span = {words[first].begin, words[last].end};
      INFO(model, ": ", passage, "| ", text_at(passage, *question.span));
      std::vector<Window> windows = cutter({&question, 1})[0];
      if (cutter.mark_answer(question, windows) == WindowCutter::Marking::too_long) {
        CHECK(tokenizer.encode(text_at(passage, *question.span), {.special_tokens = false}).ids.size() > 7);
        continue;
      }
      ++held;
      for (const Window& window : windows) {
        CHECK(window.ids.size() <= 20);
        CHECK(tokenizer.token(window.ids[window.null]) == (xlnet ? "<cls>" : "[CLS]"));
        CHECK(window.type_ids[window.first] == (xlnet ? 0 : 1));
        BestSpan answer;
        answer.consider(window, passage, perfect_logits(window).data(), {}, 30);
        CHECK(answer.score() == (window.has_answer() ? 2 : -2));
        if (window.has_answer()) CHECK(answer.span == question.span);
      }
    }
    CHECK(held > 30);
    CHECK(held < 60);
    CHECK(cutter.cut_questions.count() == 30);
  }
}

TEST_CASE("XLNet reads the passage first, and the best span is ordered, short enough and not in the question") {
  const Tokenizer tokenizer = Tokenizer::load(data_path("tiny-xlnet"));
  const Question question{"", {}, "e f", std::make_shared<const std::string>("a b c d")};
  const Window window = WindowCutter(tokenizer, {20, 2, 3, true})({&question, 1})[0][0];
  CHECK(window.ids == tokenizer.encode_pair("a b c d", "e f").ids);
  CHECK(window.type_ids == tokenizer.encode_pair("a b c d", "e f").type_ids);
  const std::vector<float> logits{5, 0, 0, 3, 4, 0, 0, 6, 9, 9, 9, 9, 9, 9, 9, 9, 1, 1};
  for (const auto& [limit, text] : {std::pair{4, "a b c d"}, {3, "c d"}, {1, "d"}}) {
    BestSpan answer;
    answer.consider(window, *question.passage, logits.data(), {}, limit);
    CHECK(text_at(*question.passage, *answer.span) == text);
  }
}

TEST_CASE("a natural question's target decodes to its annotation") {
  CHECK(*natural(annotation({3, 9})).passage == "<P> a b\u00a0c < d <Table> e <Tr> f g h");
  CHECK_FALSE(natural(annotation({-1, -1})).span);
  CHECK_FALSE(natural(annotation({3, 9}) + "," + annotation({-1, -1})).span);
  for (const std::string& labels : {annotation({3, 9}, {{5, 8}}), annotation({9, 21}), annotation({13, 20}),
                                    annotation({3, 9}, {}, "YES"), annotation({9, 21}, {{15, 18}})}) {
    const Question question = natural(labels);
    REQUIRE(question.fault.empty());
    const Annotation ours = annotation_of(*question.document, {question.span, question.type});
    const Annotation& theirs = question.document->annotations[0];
    CHECK((ours.long_answer == theirs.long_answer && ours.short_answers == theirs.short_answers));
    CHECK(ours.verdict == theirs.verdict);
  }
  const Question parts = natural(annotation({3, 9}, {{7, 8}, {4, 5}}));
  CHECK(text_at(*parts.passage, *parts.span) == "a b\u00a0c < d");
}

TEST_CASE("a window with only a part of a long answer is not trained on") {
  WindowCutter cutter(Tokenizer::load(data_path("tiny-bert")), {.length = 10, .overlap = 4, .question_length = 1});
  Question question{"", {}, "q", std::make_shared<const std::string>("a b c d e f g h i j k l m n o p q r")};
  question.span = {14, 15};
  for (const auto& [end, expected] : {std::pair{21, "a- g+ m- "}, {15, "a- c+ e+ g+ i- k- m- "}, {35, "a- g+ "}}) {
    question.evidence = {14, end};
    std::vector<Window> windows = cutter({&question, 1})[0];
    cutter.mark_answer(question, windows);
    std::string kept;
    for (const Window& window : windows)
      kept.append(text_at(*question.passage, window.bytes[0])).append(window.has_answer() ? "+ " : "- ");
    CHECK(kept == expected);
  }
}

TEST_CASE("Natural Questions' F1 follows the official rules") {
  const Annotation none, paragraph{Words{3, 9}}, part{Words{3, 9}, {{4, 5}}}, two{Words{3, 9}, {{4, 5}, {6, 7}}};
  const Annotation table{Words{9, 21}}, yes{Words{3, 9}, {}, AnswerType::yes};
  CHECK(judge_long({paragraph, table, none}, table, 0).right);
  CHECK_FALSE(judge_long({paragraph, none, none}, paragraph, 0).answerable);
  CHECK_FALSE(judge_long({paragraph, none, none}, paragraph, 0).right);
  CHECK(judge_short({part}, part, 0).right);
  CHECK(judge_short({part, yes, none}, yes, 0).right);
  CHECK_FALSE(judge_short({two, two}, part, 0).right);
  CHECK_FALSE(judge_short({part, part, paragraph}, paragraph, 0).right);
  // Three have an answer. Down to each score, precision and recall are 1/1 and 1/3; 2/3 and 2/3; 2/4 and 2/3.
  const std::vector<Outcome> outcomes{
      {true, true, true, 2}, {false, true, false, 2}, {true, true, false, -1}, {true, true, true, 3}};
  CHECK(natural_f1(outcomes, 2.5) == 0.5);
  const BestThreshold best = best_natural_f1(outcomes);
  CHECK(best.metric == 2.0 / 3);
  CHECK(natural_f1(outcomes, -best.null_threshold) == best.metric);
}

}  // namespace halfstep::test::answers_cases
