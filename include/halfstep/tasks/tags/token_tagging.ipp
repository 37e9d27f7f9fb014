#pragma once

#include <halfstep/tasks/tags/tag_job.hpp>
#include <halfstep/tasks/tags/token_tagging.hpp>

namespace halfstep::detail::tasks::tag_task {

HALFSTEP_TASKS_INLINE OpenJob job_opener(const EncoderSetup<TokenTaggingOptions>& setup) {
  return opener_of<TagJob>(setup);
}

HALFSTEP_TASKS_INLINE TagTask::TagTask(const std::string& model, TokenTaggingOptions options, TextFormats formats) {
  if (!options.log) options.log = print_line;
  setup_ = open_encoder(model, options, formats);
}

HALFSTEP_TASKS_INLINE Examples<TokenTagging> TagTask::read(const std::vector<std::string>& paths) const {
  if (paths.empty()) return {};
  return examples_in<TokenTagging>(std::make_shared<TagSource>(paths, setup_.options, true));
}

HALFSTEP_TASKS_INLINE Examples<TokenTagging> TagTask::read_unlabelled(const std::vector<std::string>& paths) const {
  if (paths.empty()) return {};
  return examples_in<TokenTagging>(std::make_shared<TagSource>(paths, setup_.options, false));
}

HALFSTEP_TASKS_INLINE Examples<TokenTagging> TagTask::examples(const std::vector<std::string>& texts) const {
  std::vector<Sentence> all;
  for (const std::string& text : texts) {
    require(find_invalid_utf8(text) == std::string::npos, "examples: text ", all.size(), " is not UTF-8");
    all.emplace_back(Sentence{.place = message("text ", all.size())}).set_text(text);
  }
  return examples_in<TokenTagging>(std::make_shared<TagSource>(all, false));
}

HALFSTEP_TASKS_INLINE Examples<TokenTagging> TagTask::sentences(
    const std::vector<std::vector<std::string>>& words, const std::vector<std::vector<std::string>>& tags) const {
  require(tags.empty() || tags.size() == words.size(), "sentences: ", words.size(), " lists of words, but ",
          tags.size(), " of tags");
  std::vector<Sentence> all;
  for (std::size_t i = 0; i < words.size(); ++i) {
    Sentence& sentence = all.emplace_back(Sentence{.place = message("sentence ", i)});
    for (const std::string& word : words[i]) sentence.add_word(word);
    require(find_invalid_utf8(sentence.text) == std::string::npos, sentence.place, " is not UTF-8");
    if (tags.empty()) continue;
    require(tags[i].size() == words[i].size(), sentence.place, " has ", words[i].size(), " words, but ", tags[i].size(),
            " tags");
    sentence.tags = tags[i];
  }
  return examples_in<TokenTagging>(std::make_shared<TagSource>(all, !tags.empty()));
}

}  // namespace halfstep::detail::tasks::tag_task
