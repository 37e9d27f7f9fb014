// Our side of compare_tokenizers.py: answers each line of JSON on standard input with one on standard output.
#include <halfstep/io/json.hpp>
#include <halfstep/text/tokenizer.hpp>

#include <chrono>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

namespace {

namespace hs = halfstep;
using hs::detail::Json;
using Texts = std::vector<std::string>;

Json rows_of(const std::vector<hs::Encoding>& encodings) {
  Json rows = Json::array();
  for (const hs::Encoding& encoding : encodings) {
    std::vector<std::int32_t> bounds;
    for (const hs::TextSpan span : encoding.offsets) bounds.insert(bounds.end(), {span.begin, span.end});
    rows.push_back(Json::array({encoding.ids, encoding.type_ids, encoding.text_ids, bounds}));
  }
  return rows;
}

Json answer(const Json& request, std::optional<hs::Tokenizer>& tokenizer) {
  const hs::EncodeOptions options{
      .max_length = request.value("max_length", 0),
      .offsets = request.value("offsets", true) ? hs::OffsetUnit::characters : hs::OffsetUnit::none,
      .threads = request.value("threads", 0)};
  const Texts texts = request.value("texts", Texts()), seconds = request.value("seconds", Texts());
  std::vector<hs::Encoding> encodings;
  const auto start = std::chrono::steady_clock::now();
  if (request.contains("load")) {
    tokenizer = hs::Tokenizer::load(request.value("load", ""));
  } else if (request.contains("add")) {
    tokenizer = tokenizer->with_tokens(request.value("add", Texts()))
                    .with_special_tokens(request.value("add_special", Texts()));
  } else if (request.contains("save")) {
    tokenizer->save(request.value("save", ""));
  } else if (request.contains("overlap")) {
    for (const auto& windows : tokenizer->encode_windows(texts, seconds, request.value("overlap", 0), options)) {
      encodings.insert(encodings.end(), windows.begin(), windows.end());
    }
  } else {
    encodings = seconds.empty() ? tokenizer->encode_batch(texts, options)
                                : tokenizer->encode_pair_batch(texts, seconds, options);
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return {{"elapsed", elapsed.count()}, {"rows", request.value("quiet", false) ? Json() : rows_of(encodings)}};
}

}  // namespace

int main() {
  std::ios::sync_with_stdio(false);
  std::optional<hs::Tokenizer> tokenizer;
  for (std::string line; std::getline(std::cin, line);) std::cout << answer(Json::parse(line), tokenizer) << std::endl;
}
