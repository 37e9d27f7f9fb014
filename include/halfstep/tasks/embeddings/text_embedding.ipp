#pragma once

#include <halfstep/tasks/embeddings/embedding_job.hpp>
#include <halfstep/tasks/embeddings/text_embedding.hpp>

namespace halfstep::detail::tasks::embedding_task {

HALFSTEP_TASKS_INLINE OpenJob job_opener(const EncoderSetup<TextEmbeddingOptions>& setup) {
  return opener_of<EmbeddingJob>(setup);
}

HALFSTEP_TASKS_INLINE EmbeddingTask::EmbeddingTask(const std::string& model, TextEmbeddingOptions options,
                                                   TextFormats formats) {
  require(options.scale > 0 && options.scale <= 1000, "--scale must be above 0 and at most 1000, but is ",
          options.scale);
  if (!options.log) options.log = print_line;
  setup_ = open_encoder(model, options, formats, {modules_file, pooling_file, encoder_file, prompts_file});
}

HALFSTEP_TASKS_INLINE Examples<TextEmbedding> EmbeddingTask::read(const std::vector<std::string>& paths) const {
  if (paths.empty()) return {};
  return examples_in<TextEmbedding>(std::make_shared<TextRows>(paths, setup_.options, true));
}

HALFSTEP_TASKS_INLINE Examples<TextEmbedding> EmbeddingTask::read_unlabelled(
    const std::vector<std::string>& paths) const {
  if (paths.empty()) return {};
  return examples_in<TextEmbedding>(std::make_shared<TextRows>(paths, setup_.options, false));
}

HALFSTEP_TASKS_INLINE Examples<TextEmbedding> EmbeddingTask::examples(const std::vector<std::string>& texts,
                                                                      const std::vector<std::string>& positives,
                                                                      const std::vector<std::string>& negatives) const {
  std::vector columns{&texts};
  if (!positives.empty() || !negatives.empty()) columns.push_back(&positives);
  if (!negatives.empty()) columns.push_back(&negatives);
  return examples_in<TextEmbedding>(std::make_shared<TextRows>(columns));
}

}  // namespace halfstep::detail::tasks::embedding_task
