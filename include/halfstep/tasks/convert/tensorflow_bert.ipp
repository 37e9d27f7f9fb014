#pragma once

#include <halfstep/io/json.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/io/safetensors.hpp>
#include <halfstep/io/strings.hpp>
#include <halfstep/io/tf_checkpoint.hpp>
#include <halfstep/tasks/convert/tensorflow_bert.hpp>
#include <halfstep/tasks/print_line.hpp>

#include <sstream>

namespace halfstep {
namespace detail::tasks::conversion {

inline std::string checkpoint_in(const std::filesystem::path& source) {
  if (!is_folder(source))
    return (source.extension() == ".index" ? std::filesystem::path(source).replace_extension() : source).string();
  std::vector<std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator(source)) {
    if (entry.path().extension() == ".index")
      found.push_back(std::filesystem::path(entry.path()).replace_extension().string());
  }
  require(!found.empty(), source.string(), " has no checkpoint, such as bert_model.ckpt.index");
  require(found.size() == 1, source.string(), " has several checkpoints; name one of ", quoted_list(found));
  return found[0];
}

/// Empty for what only an optimizer needs.
inline std::string new_name(std::string name) {
  for (const char* state : {"/adam_m", "/adam_v", "/Adam", "/Adam_1", "global_step"}) {
    if (name.ends_with(state)) return "";
  }
  if (name.starts_with("output_")) name = "classifier/" + name;
  if (name.ends_with("_embeddings")) name += "/weight";
  constexpr std::pair<std::string_view, const char*> changes[] = {
      {"cls/squad/", "qa_outputs/"}, {"/layer_", "/layer/"}, {"/kernel", "/weight"},
      {"/gamma", "/weight"},         {"/beta", "/bias"},     {"/output_weights", "/weight"},
      {"/output_bias", "/bias"}};
  for (const auto& [theirs, ours] : changes) {
    if (const std::size_t at = name.find(theirs); at != std::string::npos) name.replace(at, theirs.size(), ours);
  }
  std::replace(name.begin(), name.end(), '/', '.');
  return name;
}

/// TensorFlow's dense layers are [inputs, outputs].
inline TensorToWrite converted(const TfCheckpoint& checkpoint, const std::string& name) {
  std::vector<std::int64_t> shape = checkpoint.tensors.at(name).shape;
  const bool turned = name.ends_with("/kernel") && shape.size() == 2;
  if (turned) std::swap(shape[0], shape[1]);
  return {new_name(name), shape, "F32", [=, &checkpoint](const WriteBytes& write) {
            const std::vector<float> stored = checkpoint.floats(name);
            std::vector<float> values = stored;
            for (std::int64_t i = 0; turned && i < std::ssize(values); ++i)
              values[i] = stored[i % shape[1] * shape[0] + i / shape[1]];
            write(std::as_bytes(std::span(values)));
          }};
}

/// An uncased vocabulary has capitals only in markers such as [CLS] and <S>.
inline bool is_cased(const std::string& vocabulary) {
  std::istringstream tokens(vocabulary);
  for (std::string token; std::getline(tokens, token);) {
    if (!token.starts_with('[') && !token.starts_with('<') && token != ascii_lowercase(token)) return true;
  }
  return false;
}

inline void convert_folder(const std::filesystem::path& source, const std::filesystem::path& output,
                           const ConvertBertOptions& options) {
  const std::string prefix = checkpoint_in(source);
  const std::filesystem::path folder = std::filesystem::path(prefix).parent_path();
  const TfCheckpoint checkpoint(prefix);
  const std::string vocabulary = read_file(folder / "vocab.txt");
  Json config = read_json(folder / "bert_config.json");
  const JsonView settings(config, (folder / "bert_config.json").string());
  const auto words = checkpoint.tensors.find("bert/embeddings/word_embeddings");
  require(words != checkpoint.tensors.end(), prefix, " is not BERT: it has no bert/embeddings/word_embeddings");
  require(words->second.shape == std::vector{settings["vocab_size"].natural(), settings["hidden_size"].natural()},
          settings.place(), ": vocab_size and hidden_size are not those of ", prefix);

  const char* head =
      checkpoint.tensors.contains("cls/squad/output_bias") ? "BertForQuestionAnswering" : "BertForPreTraining";
  if (const auto bias = checkpoint.tensors.find("output_bias"); bias != checkpoint.tensors.end()) {
    head = "BertForSequenceClassification";
    for (std::size_t i = 0, count = checkpoint.floats(bias->first).size(); i < count; ++i)
      config["id2label"][std::to_string(i)] = std::to_string(i);
  }
  config.update({{"model_type", "bert"}, {"architectures", {head}}, {"layer_norm_eps", 1e-12}});
  const bool cased = options.cased.value_or(is_cased(vocabulary));
  std::vector<TensorToWrite> tensors;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (!new_name(name).empty()) tensors.push_back(converted(checkpoint, name));
  }
  StagedFolder staged(output);
  std::vector<std::string> present = model_files_in(output);
  // Converting in place leaves the release's own vocabulary as it is.
  if (std::filesystem::equivalent(output, folder.empty() ? "." : folder)) std::erase(present, "vocab.txt");
  require(present.empty() || options.overwrite, output.string(), " already holds ", quoted_list(present),
          "; give --overwrite to replace them");
  drop_model_files(staged);
  write_safetensors(staged.path() / "model.safetensors", tensors);
  write_file(staged.path() / "config.json", config.dump(2) + "\n");
  write_file(staged.path() / "vocab.txt", vocabulary);
  write_file(staged.path() / "tokenizer_config.json", Json{{"do_lower_case", !cased}}.dump(2) + "\n");
  staged.commit();
  const Log log = options.log ? options.log : print_line;
  log(message("Wrote ", tensors.size(), " tensors of ", cased ? "a cased " : "an uncased ", head, " to ",
              output.string()));
}

}  // namespace detail::tasks::conversion

HALFSTEP_TASKS_INLINE void convert_tensorflow_bert(const std::filesystem::path& source,
                                                   const std::filesystem::path& output,
                                                   const ConvertBertOptions& options) {
  detail::tasks::conversion::convert_folder(source, output, options);
}

}  // namespace halfstep
