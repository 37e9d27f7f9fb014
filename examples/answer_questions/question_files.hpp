#pragma once

#include <fstream>
#include <functional>

#include "natural_questions.hpp"
#include "squad.hpp"

namespace answer_questions {

using TakeQuestion = std::function<void(Question)>;

/// Goes down through whatever holds questions.
inline void find_questions(const JsonView& node, bool labelled, const TakeQuestion& take) {
  if (node.json().is_array()) {
    for (const JsonView& element : node.elements()) find_questions(element, labelled, take);
  } else if (node["data"] || node["paragraphs"]) {
    find_questions(node[node["data"] ? "data" : "paragraphs"], labelled, take);
  } else if (node["document_text"]) {
    take(read_natural_question(node, labelled));
  } else if (node["context"]) {
    const auto passage = std::make_shared<const std::string>(node["context"].string());
    for (const JsonView& entry : node["qas"] ? node["qas"].elements() : std::vector{node})
      take(read_squad_question(entry, passage, labelled));
  } else {
    hs::detail::fail(node.place(),
                     node["document_tokens"]
                         ? ": this is the original form of Natural Questions; simplify it first"
                         : ": expected SQuAD's 'data' or 'context', or Natural Questions' 'document_text'");
  }
}

/// JSON Lines go a line at a time, since Natural Questions is larger than most memories.
inline void read_questions(const std::string& path, bool labelled, const TakeQuestion& take) {
  std::ifstream file(path, std::ios::binary);
  if (!file) hs::detail::fail_system("open", path);
  hs::detail::require(!hs::detail::is_folder(path), path, " is a folder");
  std::size_t count = 0;
  const auto read = [&](const std::string& text, const std::string& place) {
    const hs::detail::Json json = hs::detail::parse_json(text, place);
    find_questions({json, place}, labelled, [&](Question question) { ++count, take(std::move(question)); });
  };
  bool first = true;
  std::size_t number = 0;
  for (std::string line; ++number, std::getline(file, line);) {
    if (hs::detail::trim(hs::detail::without_byte_order_mark(line)).empty()) continue;
    hs::detail::require(!line.starts_with("\x1F\x8B"), path, " is compressed; unpack it with gunzip");
    if (first && !hs::detail::Json::accept(line)) {
      read(std::string(number - 1, '\n') + line + '\n' + std::string(std::istreambuf_iterator<char>(file), {}), path);
      break;
    }
    read(line, first && file.peek() == EOF ? path : message(path, ", line ", number));
    first = false;
  }
  if (file.bad()) hs::detail::fail_system("read", path);
  hs::detail::require(count > 0, path, " has no questions");
}

}  // namespace answer_questions
