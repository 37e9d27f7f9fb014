#pragma once

#include <halfstep/io/text_file.hpp>
#include <halfstep/tasks/questions/natural_questions.hpp>
#include <halfstep/tasks/questions/squad.hpp>

#include <functional>

namespace halfstep::detail::tasks::question_task {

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
    fail(node.place(), node["document_tokens"]
                           ? ": this is the original form of Natural Questions; simplify it first"
                           : ": expected SQuAD's 'data' or 'context', or Natural Questions' 'document_text'");
  }
}

/// JSON Lines go a line at a time, since Natural Questions is larger than most memories.
inline void read_questions(const DataFile& file, bool labelled, const TakeQuestion& take) {
  constexpr std::size_t max_mib = 1024;
  std::size_t count = 0;
  const auto read = [&](std::string_view text, const std::string& place) {
    const Json json = parse_json(text, place);
    find_questions({json, place}, labelled, [&](Question question) {
      ++count;
      take(std::move(question));
    });
  };
  Scanner scanner(file);
  bool first = true;
  std::uint64_t offset = 0;
  for (std::size_t number = 1; offset < file.size(); ++number) {
    std::string_view line = scanner.at(offset, 1);
    while (line.find('\n') == std::string_view::npos && offset + line.size() < file.size()) {
      require(line.size() < max_mib << 20, file.name(), ", line ", number, " is longer than the limit of ", max_mib,
              " MiB");
      line = scanner.at(offset, 4 * line.size());
    }
    line = line.substr(0, line.find('\n'));
    offset += line.size() + 1;
    if (trim(without_byte_order_mark(line)).empty()) continue;
    if (first && !Json::accept(line)) {
      require(file.size() <= max_mib << 20, file.name(),
              ": its first line is not JSON by itself, and as one document it is beyond the limit of ", max_mib,
              " MiB");
      read(file.read(0, file.size()), file.name());
      break;
    }
    read(line, first && offset >= file.size() ? file.name() : message(file.name(), ", line ", number));
    first = false;
  }
  require(count > 0, file.name(), " has no questions");
}

}  // namespace halfstep::detail::tasks::question_task
