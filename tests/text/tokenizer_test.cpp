#include <doctest/doctest.h>
#include <halfstep/text/tokenizer.hpp>
#include <support/files.hpp>

#include <cstdint>
#include <filesystem>
#include <future>
#include <iterator>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace {

namespace detail = halfstep::detail;
using detail::Json;
using halfstep::Tokenizer;
using Ids = std::vector<std::int32_t>;
using namespace halfstep::test;

const std::string small_vocabulary = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ncafe\n¿\nque\n中\n文\nun\na\n##a\ncafé\n";

Tokenizer small_tokenizer(std::string_view settings = "{}", std::string_view vocabulary = small_vocabulary) {
  const TemporaryFolder folder;
  write_file(folder / "vocab.txt", vocabulary);
  write_file(folder / "tokenizer_config.json", settings);
  return Tokenizer::load(folder.path());
}

std::string tokens(const Tokenizer& tokenizer, std::string_view text) {
  std::string result;
  for (const std::int32_t id : tokenizer.encode(text, {.special_tokens = false}).ids) {
    result += (result.empty() ? "" : " ") + std::string(tokenizer.token(id));
  }
  return result;
}

/// Written by tests/reference/make_wordpiece.py.
Json reference() { return detail::read_json(std::filesystem::path(HALFSTEP_TEST_DATA) / "wordpiece.json"); }

void write_case(const TemporaryFolder& folder, const Json& vocabulary, Json files) {
  std::string lines;
  std::size_t id = 0;
  for (const Json& token : vocabulary) {
    lines += token.get<std::string>() + "\n";
    if (files.contains("tokenizer.json")) files["tokenizer.json"]["model"]["vocab"][token.get<std::string>()] = id++;
  }
  write_file(folder / "vocab.txt", lines);
  for (const auto& file : files.items()) write_file(folder / file.key(), file.value().dump());
}

TEST_CASE("P24: WordPiece handles accents, punctuation, ideographs and unknown words") {
  const Tokenizer uncased = small_tokenizer();
  CHECK(tokens(uncased, "Café") == "cafe");
  CHECK(tokens(uncased, "¿Qué") == "¿ que");
  CHECK(tokens(uncased, "中文") == "中 文");
  CHECK(tokens(uncased, "unaa") == "un ##a ##a");
  CHECK(tokens(uncased, "unaz") == "[UNK]");
  CHECK(tokens(uncased, std::string(101, 'a')) == "[UNK]");
  CHECK(uncased.encode(std::string(100, 'a')).ids.size() == 102);
  CHECK(tokens(uncased, "ca\u200Bfe") == "cafe");
  CHECK(tokens(small_tokenizer(R"({"do_lower_case": false})"), "café") == "café");
}

TEST_CASE("P24: each character is normalized and split as in the tokenizers library") {
  const Json digests = reference()["digests"];
  for (const bool lowercase : {false, true}) {
    const detail::BertNormalizer normalize{.strip_accents = lowercase, .lowercase = lowercase};
    for (const auto& plane : digests[lowercase ? "uncased" : "cased"].items()) {
      std::uint32_t digest = 0x811C9DC5;
      const auto add_word = [&](std::string_view word) {
        for (const char byte : std::string(word) + " ")
          digest = (digest ^ static_cast<std::uint8_t>(byte)) * 0x01000193;
      };
      const auto first = static_cast<char32_t>(std::stoul(plane.key()) << 16);
      for (char32_t c = first; c < first + 0x10000; ++c) {
        if (c >= 0xD800 && c < 0xE000) continue;
        std::string text = "a";
        detail::unicode::append(text, c);
        detail::BertPreTokenizer()(normalize(text + "b"), add_word);
      }
      INFO("plane ", plane.key(), ", lowercase ", lowercase);
      CHECK(digest == plane.value().get<std::uint32_t>());
    }
  }
}

TEST_CASE("P24: marks that survive accent stripping are put in canonical order") {
  CHECK(detail::BertNormalizer()("a\U0001D16D\u0301\U0001D165") == "a\U0001D165\U0001D16D");
}

TEST_CASE("ids equal AutoTokenizer's for each way of describing a tokenizer, and after saving") {
  const Json data = reference();
  const auto texts = data["texts"].get<std::vector<std::string>>();
  REQUIRE(data["cases"].size() == 8);
  for (const Json& expected : data["cases"]) {
    INFO(expected["name"].get<std::string>());
    const TemporaryFolder folder;
    write_case(folder, data["vocabulary"], expected["files"]);
    const Tokenizer original = Tokenizer::load(folder.path());
    original.save(folder.path());
    original.save(folder / "new/folder");
    for (const Tokenizer& tokenizer :
         {original, Tokenizer::load(folder.path()), Tokenizer::load(folder / "new/folder")}) {
      CHECK(tokenizer.size() == expected["size"].get<std::int64_t>());
      CHECK(tokenizer.encode(texts[2]).type_ids == expected["type_ids_of_text_2"].get<Ids>());
      for (std::size_t i = 0; i < texts.size(); ++i) {
        CHECK_MESSAGE(tokenizer.encode(texts[i]).ids == expected["ids"][i].get<Ids>(), texts[i]);
      }
    }
  }
}

TEST_CASE("the 46 conformance cases for bert-base-uncased match" * doctest::skip(!shared_data())) {
  const auto folder = *shared_data() / "tokenizer-bert";
  const Tokenizer tokenizer = Tokenizer::load(folder);
  const std::string texts = read_file(folder / "ggml-vocab-bert-bge.gguf.inp");
  std::istringstream lines(read_file(folder / "ggml-vocab-bert-bge.gguf.out"));
  const std::string separator = "\n__ggml_vocab_test__\n";
  std::size_t at = 0;
  int cases = 0;
  for (std::string line; std::getline(lines, line); ++cases) {
    const std::string text = texts.substr(at, texts.find(separator, at) - at);
    at += text.size() + separator.size();
    std::istringstream numbers(line);
    const Ids expected(std::istream_iterator<std::int32_t>(numbers), {});
    CHECK_MESSAGE(tokenizer.encode(text, {.special_tokens = false}).ids == expected, text);
  }
  CHECK(cases == 46);
}

TEST_CASE("max_length counts the special tokens and keeps them") {
  const Tokenizer tokenizer = small_tokenizer();
  CHECK(tokenizer.encode("cafe unaa", {.max_length = 4}).ids == Ids{2, 5, 10, 3});
  CHECK(tokenizer.encode("cafe unaa", {.max_length = 4}).type_ids == Ids{0, 0, 0, 0});
  CHECK(tokenizer.encode("cafe", {.max_length = 4}).ids == Ids{2, 5, 3});
  CHECK(tokenizer.encode("cafe", {.max_length = 2}).ids == Ids{2, 3});
  CHECK(tokenizer.encode("cafe unaa", {.max_length = 1, .special_tokens = false}).ids == Ids{5});
  CHECK_ERROR(tokenizer.encode("cafe", {.max_length = 1}), "max_length", "got 1");
  CHECK_ERROR(tokenizer.encode("cafe", {.max_length = -1, .special_tokens = false}), "max_length", "got -1");
  CHECK_ERROR(tokenizer.encode("caf\xE9"), "invalid UTF-8 at byte 4");
  CHECK_ERROR(tokenizer.token(14), "from 0 to 13");
}

TEST_CASE("in vocab.txt every line takes an id") {
  const Tokenizer tokenizer = small_tokenizer("{}", "\xEF\xBB\xBF[UNK]\r\na\r\n\r\nb\r\na");
  CHECK(tokenizer.encode("a b c", {.special_tokens = false}).ids == Ids{4, 3, 0});
  CHECK_ERROR(small_tokenizer("{}", "a\nb\n"), "vocab.txt", "lacks [UNK]");
  CHECK_ERROR(small_tokenizer("{}", "[UNK]\n\xE9\n"), "vocab.txt, line 2");
}

TEST_CASE("a stage or flag that is not supported is refused by name") {
  const TemporaryFolder folder;
  CHECK_ERROR(Tokenizer::load(folder / "absent"), "absent is not a folder");
  CHECK_ERROR(Tokenizer::load(folder.path()), "neither tokenizer.json nor vocab.txt");
  small_tokenizer().save(folder.path());
  const Json saved = detail::read_json(folder / "tokenizer.json");
  const auto load_with = [&](const char* patch) {
    Json json = saved;
    json.merge_patch(Json::parse(patch));
    write_file(folder / "tokenizer.json", json.dump());
    return Tokenizer::load(folder.path());
  };
  CHECK_ERROR(load_with(R"({"model": {"type": "BPE"}})"), "tokenizer.json, at model", "BPE");
  CHECK_ERROR(load_with(R"({"model": {"type": null, "vocab": [["a", -1]]}})"), "Unigram");
  CHECK_ERROR(load_with(R"({"model": {"byte_fallback": true}})"), "byte_fallback");
  CHECK_ERROR(load_with(R"({"model": {"vocab": {"a": 4000000000}}})"), "model.vocab.a", "4000000000");
  CHECK_ERROR(load_with(R"({"normalizer": {"type": "Precompiled"}})"), "at normalizer", "Precompiled");
  CHECK_ERROR(load_with(R"({"pre_tokenizer": {"type": "ByteLevel"}})"), "at pre_tokenizer", "ByteLevel");
  CHECK_ERROR(load_with(R"({"post_processor": {"type": "RobertaProcessing"}})"), "RobertaProcessing");
  CHECK_ERROR(load_with(R"({"post_processor": {"cls": ["[CLS]", 14]}})"), "post_processor.cls[1]", "14");
  CHECK_ERROR(load_with(R"({"added_tokens": [{"id": 20, "content": "<x>"}]})"), "<x>", "id 20", "id 14");
  CHECK(load_with(R"({"truncation": {"max_length": 3}})").encode("a a a").ids.size() == 5);

  CHECK_ERROR(small_tokenizer(R"({"tokenizer_class": "BertJapaneseTokenizer"})"), "BertJapaneseTokenizer");
  CHECK_ERROR(small_tokenizer(R"({"split_special_tokens": true})"), "split_special_tokens");
  CHECK_ERROR(small_tokenizer(R"({"truncation_side": "left"})"), "truncation_side", "left");
  CHECK_ERROR(small_tokenizer(R"({"do_lower_case": "no"})"), "tokenizer_config.json, at do_lower_case",
              "true or false");
}

TEST_CASE("a vocabulary built from texts keeps frequent words, and spells only if some do not fit") {
  const std::vector<std::string> texts{"The cat, the hat.", "THE cat ate"};
  const Tokenizer large = Tokenizer::from_texts(texts, 1000);
  CHECK(tokens(large, "The hat, teach dog[SEP]") == "the hat , [UNK] [UNK] [SEP]");
  CHECK(tokens(Tokenizer::from_texts({"aa ab ba bb aaa aab aba abb aa"}, 12), "aab abb ba") == "aab ab ##b [UNK]");
  CHECK(large.encode("").ids == Ids{2, 3});

  const Tokenizer tiny = Tokenizer::from_texts(texts, 9);
  CHECK(tiny.size() == 9);
  CHECK(tokens(tiny, "the cat hat") == "the cat [UNK]");

  const TemporaryFolder folder;
  large.save(folder / "one");
  Tokenizer::from_texts({texts[1], texts[0]}, 1000).save(folder / "other");
  CHECK(read_file(folder / "one/tokenizer.json") == read_file(folder / "other/tokenizer.json"));
  CHECK(Tokenizer::load(folder / "one").encode("The hat, teach").ids == large.encode("The hat, teach").ids);
  CHECK_ERROR(Tokenizer::from_texts(texts, 5), "max_size", "got 5");
  CHECK_ERROR(Tokenizer::from_texts({"a", "\xFF"}, 100), "text 1", "invalid UTF-8");
}

TEST_CASE("threads share one tokenizer") {
  const Tokenizer tokenizer = small_tokenizer();
  const auto always_gives = [&](const char* text, const char* expected) {
    bool same = true;
    for (int i = 0; i < 2000; ++i) same = same && tokens(tokenizer, text) == expected;
    return same;
  };
  auto other = std::async(std::launch::async, always_gives, "¿Qué unaa", "¿ que un ##a ##a");
  CHECK(always_gives("中文 Café", "中 文 cafe"));
  CHECK(other.get());
}

}  // namespace
