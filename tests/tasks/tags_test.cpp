#include <halfstep/io/json.hpp>
#include <halfstep/tasks.hpp>
#include <halfstep/tasks/tags/tag_source.hpp>
#include <halfstep/tasks/tags/tag_windows.hpp>
#include <support/device.hpp>

namespace halfstep::test::tags_cases {
namespace {

using namespace detail::tasks::tag_task;

const Log quiet = [](std::string_view /*line*/) {};

/// Each sentence as "word/tag word/tag;".
std::string read_as(const char* name, const std::string& content, TokenTaggingOptions options = {},
                    bool labelled = true) {
  const TemporaryFolder folder;
  write_file(folder / name, content);
  options.log = quiet;
  const TagSource source({(folder / name).string()}, options, labelled);
  std::string all;
  for (Index number = 0; number < source.size(); ++number) {
    const Sentence sentence = source[number];
    for (Index word = 0; word < std::ssize(sentence.words); ++word)
      all += detail::message(word > 0 ? " " : "", sentence.text_of(word, word + 1),
                             labelled ? "/" + sentence.tags[word] : "");
    all += ';';
  }
  return all;
}

}  // namespace

TEST_CASE("any run of tags gives seqeval's entities, which each scheme can spell again") {
  const detail::Json cases = detail::read_json(data_path("tasks.json"))["chunks"];
  REQUIRE(cases.size() == 60);
  for (const detail::Json& own : cases) {
    Sentence sentence;
    std::istringstream tags(own["tags"].get<std::string>());
    for (std::string tag; tags >> tag;) sentence.tags.push_back(tag);
    std::vector<Chunk> expected;
    for (const detail::Json& entity : own["entities"])
      expected.push_back({.first = entity[0], .end = entity[1], .type = entity[2]});
    CHECK_MESSAGE(sentence.chunks() == expected, own["tags"]);

    const TagList bilou({"B-x", "I-x", "L-x", "U-x", "O", "B-y-z", "I-y-z", "L-y-z", "U-y-z"});
    for (const TagList& list : {TagList(TagList::names_for({"x", "y-z"})), bilou}) {
      std::vector<Tag> again;
      for (const std::int32_t number : list.encode(expected, 10)) again.push_back(list.tags.at(number));
      CHECK(chunks_of(again) == expected);
    }
  }
}

TEST_CASE("tagged sentences are read in the forms in which they are published") {
  const std::string expected = "#/O Zoë/B-PER text/O;1/O {/O;";
  const std::pair<const char*, const char*> forms[] = {
      {"tabs.conll", "#\tO\nZoë\tB-PER\ntext\tO\n\t\n1\tO\n{\tO"},
      {"windows.txt", "\xEF\xBB\xBF# O\r\nZoë  B-PER \r\ntext O\r\n \r\n\r\n1 O\r\n{ O\r\n\r\n"},
      {"mac.txt", "# O\rZoë B-PER\rtext O\r\r1 O\r{ O\r"},
      {"eng.train", "-DOCSTART- -X- -X- O\n\n# NN B-NP O\nZoë NN I-NP B-PER\ntext NN I-NP O\n\n1 CD B-NP O\n{ ( O O\n"},
      {"comments.conll",
       "# id 7\tdomain=en\n# _ _ O\nZoë _ _ B-PER\ntext _ _ O\n\n# I like it\n# text = O\n1 _ _ O\n{ _ _ O\n"},
      {"numbered.tsv",
       "#\tsource\t[2009]\n1\t#\tO\tO\n2\tZoë\tB-PER\tB-LOC\n3\ttext\tO\tO\n\n1\t1\tO\tO\n2\t{\tO\tO\n"},
      {"header.tsv", "word\ttag\n#\tO\nZoë\tB-PER\ntext\tO\n\n1\tO\n{\tO\n"},
      {"named.conll", "tokens\tner_tags\n#\tO\nZoë\tB-PER\ntext\tO\n\n1\tO\n{\tO\n"},
      {"words.tsv", "sentence_id\twords\tlabels\n7\t#\tO\n7\tZoë\tB-PER\n7\ttext\tO\n8\t1\tO\n8\t{\tO\n"},
      {"ner_dataset.csv",
       "Sentence #,Word,POS,Tag\nSentence: 1,#,N,O\n,Zoë,N,B-PER\n,text,N,O\nSentence: 2,1,C,O\n,{,L,O\n"},
      {"lists.jsonl",
       "{\"tokens\": [\"#\", \"Zoë\", \"text\"], \"ner_tags\": [0, 1, 0]}\n{\"tokens\": [\"1\", \"{\"], \"ner_tags\": "
       "[\"O\", \"O\"]}\n"},
      {"pandas.csv", ",tokens,tags\n0,\"['#', 'Zoë', 'text']\",\"['O', 'B-PER', 'O']\"\n1,['1' '{'],[0 0]\n"},
      {"spaces.tsv", "tokens\tlabels\n# Zoë text\tO B-PER O\n1 {\tO O\n"}};
  for (const auto& form : forms) {
    INFO(std::string(form.first));
    CHECK(read_as(form.first, form.second, {.class_names = {"O", "B-PER"}}) == expected);
  }

  CHECK(read_as("a", "{ O\ntext O\n") == "{/O text/O;");
  CHECK(read_as("a", "New York\tB-LOC\n") == "New York/B-LOC;");
  CHECK(read_as("a", "a B-NP B-x\n", {.tag_column = "2"}) == "a/B-NP;");
  CHECK(read_as("a", "a O\nb\n\nc O\nd PER\n\ne O\nf O\n", {.skip_faulty = true}) == "e/O f/O;");
  CHECK(read_as("a", "#a\nb\n\n# note\nc\n", {}, false) == "#a b;c;");
  CHECK(read_as("a.csv", "id,text\n1,\"Zoë's  中文, ok\"\n2,\n", {}, false) == "Zoë ' s 中 文 , ok;;");
}

TEST_CASE("a faulty file of tags is refused with its line and the cause") {
  CHECK_ERROR(read_as("a", "a O\nb O\n\nc\n"), "line 4", "1 column", "most lines have 2");
  // The chunks' column must not take the place of one with a slip.
  CHECK_ERROR(read_as("a", "a B-NP O\nb I-NP O\nc I-NP B_PER\n"), "line 3", "'B_PER' is not a tag");
  CHECK_ERROR(read_as("a", "a NOUN\nb VERB\n"), "no column of tags");
  CHECK_ERROR(read_as("a", "a O\n", {.tag_column = "ner"}), "--tag-column must be a number from 1 to 2");
  CHECK_ERROR(read_as("a", "\n\n"), "no sentences");
  CHECK_ERROR(read_as("a", "caf\xE9 O\n"), "line 1", "--encoding");
  CHECK_ERROR(read_as("a", std::string(70'000, 'a') + " O\n"), "64 KiB");
  CHECK_ERROR(read_as("a.txt", "Zoë lives in Lyon.\n", {}, false), "running text");
  CHECK_ERROR(read_as("a", "{\"tokens\": [\"a\"], \"ner_tags\": [1]}\n"), "--class-names");
  CHECK_ERROR(read_as("a", "{\"tokens\": [\"a\", \"b\"], \"tags\": [\"O\"]}\n"), "2 words, but 1 tags");
  CHECK_ERROR(read_as("a.csv", "Form,Kind\na,O\n"), "--token-column", "\"Form\", \"Kind\"");
}

TEST_CASE("windows fit, and tag each word once, at its first token") {
  const Tokenizer tokenizer = Tokenizer::load(data_path("tiny-bert"));
  std::mt19937 random(3);
  for (int trial = 0; trial < 300; ++trial) {
    INFO("trial ", trial);
    const auto length = static_cast<Index>(4 + random() % 30);
    const auto overlap = static_cast<Index>(random() % (length - 2));
    Sentence sentence;
    sentence.add_word("z");
    // A word of control characters has no tokens, and a long one may not fit a window.
    for (auto words = random() % 60; words > 0; --words)
      sentence.add_word(random() % 9 == 0 ? "\x01"
                                          : std::string(1 + random() % (random() % 9 == 0 ? 40 : 3),
                                                        static_cast<char>('a' + random() % 26)));

    Index word = 0;
    for (const TagWindow& window : TagWindowCutter(tokenizer, length, overlap)(sentence)) {
      REQUIRE((window.first_word == word && std::ssize(window.ids) <= length));
      REQUIRE((tokenizer.token(window.ids.front()) == "[CLS]" && tokenizer.token(window.ids.back()) == "[SEP]"));
      for (const std::int32_t position : window.positions) {
        const std::string_view first = sentence.text_of(word, word + 1).substr(0, 1);
        REQUIRE((position < 0 ? "\x01" : tokenizer.token(window.ids.at(position))) == first);
        ++word;
      }
    }
    CHECK(word == std::ssize(sentence.words));
  }
}

TEST_CASE("a tagger is fine-tuned on sentences in memory, and finds entities in running text") {
  const Context<Cpu> context({.seed = 1, .log = quiet});
  const auto task = TokenTaggingOf<BertConfig>::open(data_path("tiny-distilbert").string(), {.log = quiet});
  const auto train = task.sentences({{"a", "r", "s", "b"}, {"r", "s", "a"}, {"é", "b", "r", "s"}},
                                    {{"O", "I-x", "I-x", "O"}, {"B-x", "E-x", "O"}, {"O", "O", "B-x", "I-x"}});
  auto model = task.load<Fp32>(context);
  CHECK_ERROR(model.predict(train), "no head for tagging");
  CHECK(fine_tune(model, train, train, {.epochs = 60, .lr = 3e-3}).evaluation["f1"] == 1);

  const std::vector<Tagging> found = model.predict(task.examples({"é  b R s", ""}));
  REQUIRE((found.size() == 2 && found[0].entities.size() == 1 && found[1].words.empty()));
  const Entity& entity = found[0].entities[0];
  CHECK((entity.type == "x" && entity.text == "R s" && entity.start == 5 && entity.end == 8));
  CHECK_ERROR(task.sentences({{"a"}}, {{"O", "O"}}), "1 words, but 2 tags");
}

}  // namespace halfstep::test::tags_cases
