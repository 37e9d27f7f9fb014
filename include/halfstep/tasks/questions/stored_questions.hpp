#pragma once

#include <halfstep/tasks/length_counts.hpp>
#include <halfstep/tasks/questions/windows.hpp>
#include <halfstep/tasks/record_spool.hpp>

namespace halfstep::detail::tasks::question_task {

/// What scoring needs of questions and of their windows. It is read back a question at a time.
class StoredQuestions {
 public:
  Index size() const { return questions_.size(); }
  Batch largest_batch(Index count) const { return lengths_.largest_batch(count); }
  /// The most that a question takes when it is read back with its windows.
  Index largest_bytes() const { return largest_bytes_; }

  void add(const Question& question, const std::vector<Window>& windows) {
    const std::string id = question.id.is_null() ? "" : question.id.dump();
    const Index bytes =
        questions_.add(question.place, id, question.text, *question.passage, question.answers, question.document);
    largest_bytes_ = most(largest_bytes_, bytes + windows_.add(windows));
    for (const Window& window : windows) lengths_.add(std::ssize(window.ids));
  }

  /// Without what only training needs.
  Question question(Index number) const {
    Question result;
    std::string id;
    std::string passage;
    questions_.read(number, 1, [&](Unpacker& record) {
      record(result.place, id, result.text, passage, result.answers, result.document);
    });
    if (!id.empty()) result.id = Json::parse(id);
    result.passage = std::make_shared<const std::string>(std::move(passage));
    return result;
  }

  std::vector<Window> windows(Index number) const {
    std::vector<Window> result;
    windows_.read(number, 1, [&](Unpacker& record) { record(result); });
    return result;
  }

 private:
  RecordSpool questions_;
  RecordSpool windows_;
  LengthCounts lengths_;
  Index largest_bytes_ = 0;
};

}  // namespace halfstep::detail::tasks::question_task
