#include <doctest/doctest.h>
#include <halfstep/io/json.hpp>
#include <halfstep/io/strings.hpp>
#include <halfstep/text/stages_json.hpp>
#include <halfstep/text/tokenizer.hpp>
#include <halfstep/text/unicode.hpp>
#include <support/files.hpp>
#include <support/reference.hpp>

#include <cstdint>
#include <filesystem>
#include <future>
#include <iterator>
#include <random>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace {

namespace detail = halfstep::detail;
using detail::Json;
using halfstep::Encoding, halfstep::EncodeOptions, halfstep::OffsetUnit, halfstep::Tokenizer;
using Ids = std::vector<std::int32_t>;
using Texts = std::vector<std::string>;
using Spans = std::vector<halfstep::TextSpan>;
using namespace halfstep::test;

const std::string small_vocabulary = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ncafe\n¿\nque\n中\n文\nun\na\n##a\ncafé\n";

Tokenizer small_tokenizer(std::string_view settings = "{}", std::string_view vocabulary = small_vocabulary) {
  const TemporaryFolder folder;
  write_file(folder / "vocab.txt", vocabulary);
  write_file(folder / "tokenizer_config.json", settings);
  return Tokenizer::load(folder.path());
}

Tokenizer from_json(std::string_view json, std::string_view settings = "{}") {
  const TemporaryFolder folder;
  write_file(folder / "tokenizer.json", json);
  write_file(folder / "tokenizer_config.json", settings);
  return Tokenizer::load(folder.path());
}

std::string tokens(const Tokenizer& tokenizer, const Encoding& encoding) {
  std::string result;
  for (const std::int32_t id : encoding.ids) result += (result.empty() ? "" : " ") + std::string(tokenizer.token(id));
  return result;
}

std::string tokens(const Tokenizer& tokenizer, std::string_view text) {
  return tokens(tokenizer, tokenizer.encode(text, {.special_tokens = false}));
}

/// FNV-1a, as in tests/reference.
struct Digest {
  std::uint32_t value = 0x811C9DC5;

  void add(std::uint32_t number) { value = (value ^ number) * 0x01000193; }
};

/// An encoding as tests/reference/make_tokenizers.py records it.
std::vector<Ids> row_of(const Encoding& encoding) {
  Ids bounds;
  for (const auto [begin, end] : encoding.offsets) bounds.insert(bounds.end(), {begin, end});
  return {encoding.ids, encoding.type_ids, Ids(encoding.text_ids.begin(), encoding.text_ids.end()), bounds};
}

std::uint32_t digest_of(const std::vector<Encoding>& encodings) {
  Digest digest;
  for (const Encoding& encoding : encodings) {
    for (const Ids& numbers : row_of(encoding)) {
      for (const std::int32_t number : numbers) digest.add(static_cast<std::uint32_t>(number));
    }
  }
  return digest.value;
}

/// Written by tests/reference/make_tokenizers.py.
const Json& kinds() {
  static const Json json = detail::read_json(data_path("tokenizers.json"));
  return json;
}

/// Loads a case of `kinds`, after a JSON merge patch of its tokenizer.json.
Tokenizer load_kind(const std::string& name, const Json& patch = Json::object()) {
  const TemporaryFolder folder;
  Json files = kinds()["cases"][name]["files"];
  Json& file = files["tokenizer.json"];
  Json model = kinds()["models"][file["model"]["type"].get<std::string>()];
  model.update(file["model"]);
  file["model"] = model;
  file.merge_patch(patch);
  for (const auto& entry : files.items()) write_file(folder / entry.key(), entry.value().dump());
  return Tokenizer::load(folder.path());
}

Tokenizer saved_and_loaded(const Tokenizer& tokenizer) {
  const TemporaryFolder folder;
  tokenizer.save(folder.path());
  return Tokenizer::load(folder.path());
}

/// The words that BERT's stages make of a text, each followed by a space.
class BertWords {
 public:
  explicit BertWords(bool lowercase) {
    const Json stages = {{"normalizer", {{"type", "BertNormalizer"}, {"lowercase", lowercase}}},
                         {"pre_tokenizer", {{"type", "BertPreTokenizer"}}}};
    detail::read_text_stages({stages, "stages"}, pipeline_);
  }

  std::string operator()(std::string_view text) {
    std::string words;
    pipeline_.pre_tokenizer(pipeline_.normalizer({text}, scratch_.normalizer), scratch_.pre_tokenizer,
                            [&](const detail::AlignedText& word) { words.append(word.bytes) += ' '; });
    return words;
  }

 private:
  detail::TokenizerPipeline pipeline_;
  detail::TokenizerPipeline::Scratch scratch_;
};

/// Written by tests/reference/make_wordpiece.py.
Json reference() { return detail::read_json(data_path("wordpiece.json")); }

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

TEST_CASE("WordPiece handles accents, punctuation, ideographs and unknown words") {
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

TEST_CASE("each character is normalized and split as in the tokenizers library") {
  const Json digests = reference()["digests"];
  for (const bool lowercase : {false, true}) {
    BertWords words_of(lowercase);
    for (const auto& plane : digests[lowercase ? "uncased" : "cased"].items()) {
      Digest digest;
      const auto first = static_cast<char32_t>(std::stoul(plane.key()) << 16);
      for (char32_t c = first; c < first + 0x10000; ++c) {
        if (c >= 0xD800 && c < 0xE000) continue;
        std::string text = "a";
        detail::unicode::append(text, c);
        for (const char byte : words_of(text + "b")) digest.add(static_cast<std::uint8_t>(byte));
      }
      INFO("plane ", plane.key(), ", lowercase ", lowercase);
      CHECK(digest.value == plane.value().get<std::uint32_t>());
    }
  }
}

TEST_CASE("marks that survive accent stripping are put in canonical order") {
  CHECK(BertWords(true)("a\U0001D16D\u0301\U0001D165") == "a\U0001D165\U0001D16D ");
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

TEST_CASE("ids and offsets equal the tokenizers library's for each kind of tokenizer, and after saving") {
  const auto texts = kinds()["texts"].get<Texts>(), noise = kinds()["noise"].get<Texts>();
  const EncodeOptions options{.offsets = OffsetUnit::characters};
  REQUIRE(kinds()["cases"].size() == 16);
  for (const auto& entry : kinds()["cases"].items()) {
    INFO(entry.key());
    const Json& expected = entry.value();
    const Tokenizer original = load_kind(entry.key());
    for (const Tokenizer& tokenizer : {original, saved_and_loaded(original)}) {
      CHECK(tokenizer.size() == expected["size"].get<std::int64_t>());
      for (std::size_t i = 0; i < texts.size(); ++i) {
        CHECK_MESSAGE(row_of(tokenizer.encode(texts[i], options)) == expected["rows"][i].get<std::vector<Ids>>(),
                      texts[i]);
        CHECK_MESSAGE(tokenizer.encode(texts[i]).ids == expected["rows"][i][0].get<Ids>(), texts[i]);
      }
    }
    CHECK(digest_of(original.encode_batch(noise, options)) == expected["noise"].get<std::uint32_t>());
    const auto pairs = original.encode_pair_batch(noise, Texts(noise.rbegin(), noise.rend()),
                                                  {.max_length = 15, .offsets = options.offsets});
    CHECK(digest_of(pairs) == expected["pairs"].get<std::uint32_t>());
    std::vector<Encoding> windows;
    for (const auto& some : original.encode_windows(Texts(texts.size(), "the step?"), texts, 3,
                                                    {.max_length = 24, .offsets = options.offsets})) {
      windows.insert(windows.end(), some.begin(), some.end());
    }
    CHECK(digest_of(windows) == expected["windows"].get<std::uint32_t>());
  }
}

TEST_CASE("byte-level BPE keeps spaces, and a mask with lstrip swallows the one before it") {
  const Tokenizer tokenizer = from_json(R"({
      "added_tokens": [{"id": 4, "content": "<mask>", "lstrip": true}],
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
      "model": {"vocab": {"a": 0, "b": 1, "Ġ": 2, "Ġb": 3}, "merges": ["Ġ b"]}})");
  CHECK(tokens(tokenizer, "a <mask> b") == "a <mask> Ġb");
  CHECK(tokens(tokenizer, "a  b") == "a Ġ Ġb");

  // For loaders that read no tokenizer.json.
  const TemporaryFolder folder;
  tokenizer.save(folder.path());
  CHECK(read_file(folder / "merges.txt") == "#version: 0.2\nĠ b\n");
  CHECK(detail::read_json(folder / "vocab.json") == Json{{"a", 0}, {"b", 1}, {"Ġ", 2}, {"Ġb", 3}});
}

const char* const small_unigram = R"({"pre_tokenizer": {"type": "Metaspace", "replacement": "▁"}, "model": {"unk_id": 0,
    "vocab": [["<unk>", 0], ["▁a", -1], ["bc", -1], ["▁ab", -3], ["c", -3], ["▁", -5], ["▁b", -1]]}})";

TEST_CASE("Unigram takes the best sum, and joins unknown characters") {
  const Tokenizer tokenizer = from_json(small_unigram);
  CHECK(tokens(tokenizer, "abc") == "▁a bc");
  CHECK(tokens(tokenizer, "a☃☃") == "▁a <unk>");
}

TEST_CASE("XLNet's template ends with its class token") {
  const Tokenizer tokenizer = from_json(small_unigram, R"({"tokenizer_class": "XLNetTokenizer"})");
  CHECK(tokens(tokenizer, tokenizer.encode_pair("a", "b")) == "▁a <sep> ▁b <sep> <cls>");
  CHECK(tokenizer.encode_pair("a", "b").type_ids == Ids{0, 0, 1, 1, 2});
}

TEST_CASE("offsets count characters or bytes of each text as it was given") {
  const Tokenizer tokenizer = small_tokenizer();
  const auto encode = [&](OffsetUnit unit) {
    return tokenizer.encode_pair("¿Qué", " 中 Cafe\u0301 a", {.offsets = unit});
  };
  CHECK(encode(OffsetUnit::characters).offsets == Spans{{}, {0, 1}, {1, 4}, {}, {1, 2}, {3, 7}, {9, 10}, {}});
  CHECK(encode(OffsetUnit::bytes).offsets == Spans{{}, {0, 2}, {2, 6}, {}, {1, 4}, {5, 9}, {12, 13}, {}});
  CHECK(encode(OffsetUnit::bytes).text_ids == std::vector<std::int8_t>{-1, 0, 0, -1, 1, 1, 1, -1});
  CHECK(encode(OffsetUnit::none).offsets.empty());
  CHECK(load_kind("RoBERTa").encode("☃", {.special_tokens = false, .offsets = OffsetUnit::bytes}).offsets ==
        Spans(3, {0, 3}));
}

TEST_CASE("the longer text of a pair is cut first") {
  const Tokenizer tokenizer = small_tokenizer();
  const Encoding cut = tokenizer.encode_pair("que un a cafe", "中 文", {.max_length = 8});
  CHECK(tokens(tokenizer, cut) == "[CLS] que un a [SEP] 中 文 [SEP]");
  CHECK(cut.truncated == 1);
  CHECK(tokenizer.encode_pair("que un a cafe", "中 文", {.max_length = 3}).truncated == 6);
  CHECK_ERROR(tokenizer.encode_pair("a", "a", {.max_length = 2}), "3 special tokens", "got 2");
  CHECK_ERROR(tokenizer.encode_pair("a", "a\xFF"), "the second text has invalid UTF-8 at byte 2");
}

TEST_CASE("windows repeat the first text, and overlap on the second") {
  const Tokenizer tokenizer = small_tokenizer();
  const Texts questions{"que", "que que que"}, passages{"cafe un 中 文 a cafe", ""};
  const auto windows =
      tokenizer.encode_windows(questions, passages, 1, {.max_length = 7, .offsets = OffsetUnit::bytes});
  REQUIRE(windows[0].size() == 3);
  CHECK(tokens(tokenizer, windows[0][0]) == "[CLS] que [SEP] cafe un 中 [SEP]");
  CHECK(tokens(tokenizer, windows[0][1]) == "[CLS] que [SEP] 中 文 a [SEP]");
  CHECK(windows[0][2].offsets == Spans{{}, {0, 3}, {}, {16, 17}, {18, 22}, {}});
  CHECK(windows[1].size() == 1);
  CHECK(tokenizer.encode_windows(questions, passages, 1, {})[0].size() == 1);
  CHECK_ERROR(tokenizer.encode_windows(questions, Texts(2, "a a"), 1, {.max_length = 7}), "at index 1", "3 tokens",
              "overlap of 1", "max_length 7");
  CHECK_ERROR(tokenizer.encode_windows(questions, passages, -1, {}), "overlap", "got -1");
  CHECK_ERROR(tokenizer.encode_windows(questions, {}, 0, {}), "2 first texts, but 0");
}

TEST_CASE("added tokens take the next ids in a copy, and are saved") {
  const Tokenizer original = small_tokenizer();
  const Tokenizer grown = original.with_tokens({"Zed", "cafe", "Zed", "[SEP]"}).with_special_tokens({"[Table]"});
  for (const Tokenizer& tokenizer : {grown, saved_and_loaded(grown)}) {
    CHECK(tokenizer.size() == 16);
    CHECK(tokenizer.find("[Table]") == 15);
    CHECK(tokenizer.encode("aZÉDa[Table][table]", {.special_tokens = false}).ids == Ids{11, 14, 11, 15, 1, 1, 1});
  }
  CHECK(!original.find("Zed"));
  CHECK_ERROR(grown.with_tokens({"ZED"}), "ZED and Zed are the same");
  CHECK_ERROR(grown.with_tokens({"b", "\u200B"}), "token 1 is empty once it is normalized");
  CHECK_ERROR(grown.with_special_tokens({""}), "with_special_tokens", "token 0 is empty");
  CHECK_ERROR(grown.with_tokens({"\xFF"}), "token 0 has invalid UTF-8");
}

TEST_CASE("a batch gives the same encodings, and the same error, on any number of threads") {
  const Tokenizer tokenizer = load_kind("XLM-R");
  const auto texts = kinds()["noise"].get<Texts>();
  std::vector<Encoding> expected;
  expected.reserve(texts.size());
  for (const std::string& text : texts) expected.push_back(tokenizer.encode(text));
  Texts damaged = texts;
  for (std::size_t i = 47; i < damaged.size(); ++i) damaged[i] = "\xFF";
  for (const int threads : {1, 2, 5}) {
    CHECK(tokenizer.encode_batch(texts, {.threads = threads}) == expected);
    CHECK_ERROR(tokenizer.encode_batch(damaged, {.threads = threads}), "at index 47", "invalid UTF-8");
  }
  CHECK(tokenizer.encode_batch({}).empty());
  CHECK_ERROR(tokenizer.encode_batch(texts, {.threads = -1}), "threads", "got -1");
}

TEST_CASE("a damaged or unsupported BPE or Unigram file is refused with its place") {
  const auto bpe = [](const char* patch) { return load_kind("BPE on characters", Json::parse(patch)); };
  CHECK_ERROR(bpe(R"({"model": {"dropout": 0.1}})"), "dropout is not supported");
  CHECK_ERROR(bpe(R"({"model": {"end_of_word_suffix": "</w>"}})"), "end_of_word_suffix is not supported");
  CHECK_ERROR(bpe(R"({"model": {"merges": ["a a", "a"]}})"), "model.merges[1]", "two tokens");
  CHECK_ERROR(bpe(R"({"model": {"merges": [["q", "z"]]}})"), "model.merges[0]", "lacks \"qz\"");
  CHECK_ERROR(bpe(R"({"model": {"vocab": {"zz": 0}}})"), "<s> and zz both have id 0");

  const auto unigram = [](const char* patch) { return load_kind("a marker only at the start", Json::parse(patch)); };
  CHECK_ERROR(unigram(R"({"model": {"byte_fallback": true}})"), "byte_fallback is not supported");
  CHECK_ERROR(unigram(R"({"model": {"vocab": [["a", "-1"]]}})"), "model.vocab[0]", "a piece and its score");
  CHECK_ERROR(unigram(R"({"model": {"unk_id": 5000}})"), "model.unk_id", "5000");
  CHECK_ERROR(unigram(R"({"model": {"unk_id": null}})").encode("☃"), "no unk_id", "☃");
  CHECK_ERROR(unigram(R"({"pre_tokenizer": {"prepend_scheme": "last"}})"), "prepend_scheme", "last");
  CHECK_ERROR(unigram(R"({"normalizer": {"normalizers": [{"type": "Replace", "pattern": {"Regex": "a+"}}]}})"),
              "normalizers[0].pattern.Regex", "a+");
  CHECK_ERROR(load_kind("XLNet", Json::parse(R"({"normalizer": {"precompiled_charsmap": "AAQAAA=="}})")),
              "precompiled_charsmap", "damaged");
  CHECK_ERROR(from_json(small_unigram, R"({"tokenizer_class": "RobertaTokenizerFast"})"), "Unigram", "needs BPE");
  CHECK_ERROR(small_tokenizer(R"({"tokenizer_class": "XLNetTokenizer"})"), "no tokenizer.json", "save_pretrained");
}

TEST_CASE("a Precompiled table with a wrong byte is refused, or gives UTF-8") {
  const Json& stage = kinds()["cases"]["XLNet"]["files"]["tokenizer.json"]["normalizer"];
  const std::string sound = detail::decode_base64({stage["precompiled_charsmap"], "table"});
  std::mt19937 random(25);
  int refused = 0;
  for (int trial = 0; trial < 300; ++trial) {
    std::string table = sound;
    table[random() % table.size()] = static_cast<char>(random());
    try {
      detail::TextBuffer buffer;
      const auto result = detail::Precompiled(table, "table")({"ﬁ½e\u0301\u200B\r\u00A0©"}, buffer);
      CHECK(detail::find_invalid_utf8(result.bytes) == std::string::npos);
    } catch (const halfstep::Error&) {
      ++refused;
    }
  }
  CHECK(refused > 0);
  CHECK(refused < 300);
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
  CHECK_ERROR(load_with(R"({"model": {"type": "WordLevel"}})"), "tokenizer.json, at model", "WordLevel");
  CHECK_ERROR(load_with(R"({"model": {"byte_fallback": true}})"), "byte_fallback");
  CHECK_ERROR(load_with(R"({"model": {"vocab": {"a": 4000000000}}})"), "model.vocab.a", "4000000000");
  CHECK_ERROR(load_with(R"({"normalizer": {"type": "NFKC"}})"), "at normalizer", "NFKC is not supported");
  CHECK_ERROR(load_with(R"({"pre_tokenizer": {"type": "Punctuation"}})"), "at pre_tokenizer",
              "Punctuation is not supported");
  CHECK_ERROR(load_with(R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "a+"}}})"),
              "Split is not supported");
  CHECK_ERROR(load_with(R"({"post_processor": {"type": "Sequence", "cls": null, "sep": null, "processors": []}})"),
              "at post_processor", "Sequence is not");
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

TEST_CASE("a vocabulary with capitals is cased unless a file says otherwise, and saving records that") {
  const TemporaryFolder folder;
  write_file(folder / "vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nмир\nМир\n");
  const auto id = [&] { return Tokenizer::load(folder.path()).encode("Мир").ids[1]; };
  CHECK(id() == 6);
  SUBCASE("saved") {
    Tokenizer::load(folder.path()).save(folder.path());
    CHECK(halfstep::detail::read_json(folder / "tokenizer_config.json")["do_lower_case"] == false);
    CHECK(read_file(folder / "vocab.txt") == "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nмир\nМир\n");
    CHECK(id() == 6);
  }
  SUBCASE("fine-tuned by transformers") {
    write_file(folder / "config.json", R"({"architectures": ["BertForSequenceClassification"]})");
    CHECK(id() == 5);
    CHECK(Tokenizer::load_for_training(folder.path()).encode("Мир").ids[1] == 6);
    Tokenizer::load_for_training(folder.path()).save(folder.path());
    std::filesystem::remove(folder / "tokenizer_config.json");
    CHECK(id() == 6);
  }
  SUBCASE("trained in lower case") {
    write_file(folder / "tokenizer_config.json", R"({"do_lower_case": true})");
    CHECK(id() == 5);
    Tokenizer::load(folder.path()).save(folder.path());
    write_file(folder / "tokenizer_config.json", "{}");
    CHECK(id() == 5);
  }
}

}  // namespace
