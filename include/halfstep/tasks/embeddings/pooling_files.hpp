#pragma once

#include <halfstep/io/file.hpp>
#include <halfstep/io/json.hpp>
#include <halfstep/models/settings.hpp>
#include <halfstep/tasks/embeddings/options.hpp>

// The files in which sentence-transformers says how a model's tokens become an embedding.
namespace halfstep::detail::tasks::embedding_task {

inline constexpr const char* modules_file = "modules.json";
inline constexpr const char* pooling_file = "1_Pooling/config.json";
inline constexpr const char* encoder_file = "sentence_bert_config.json";
inline constexpr const char* prompts_file = "config_sentence_transformers.json";

/// In the order of Pooling. Release 5 has a flag for each, and release 6 a name.
inline constexpr const char* pooling_flags[] = {"pooling_mode_mean_tokens", "pooling_mode_cls_token",
                                                "pooling_mode_lasttoken"};
inline constexpr const char* pooling_names[] = {"mean", "cls", "lasttoken"};

struct PoolingFiles {
  std::optional<Pooling> pooling{};
  bool normalizes = false;
  Index max_length = 0;  ///< 0 if they do not say.
  /// What comes before every text.
  std::string prompt{};
  bool lowers_case = false;
  Json prompts = Json::object();  ///< All of its file, to be saved again.

  /// A folder without them gives the defaults.
  static PoolingFiles read(const std::filesystem::path& folder) {
    PoolingFiles files;
    if (!is_file(folder / modules_file)) return files;
    files.read_modules(folder);
    if (is_file(folder / encoder_file)) {
      const Json json = read_json(folder / encoder_file);
      const JsonView file(json, (folder / encoder_file).string());
      if (file["max_seq_length"]) files.max_length = file["max_seq_length"].natural();
      files.lowers_case = file["do_lower_case"].boolean_or(false);
    }
    if (is_file(folder / prompts_file)) {
      files.prompts = read_json(folder / prompts_file);
      const JsonView file(files.prompts, (folder / prompts_file).string());
      if (const JsonView name = file["default_prompt_name"]) files.prompt = file["prompts"][name.string()].string();
    }
    files.read_pooling(folder);
    return files;
  }

  /// In the form that every release reads.
  void write(const std::filesystem::path& folder, Index width) const {
    Json modules = Json::array();
    const auto add = [&](const char* type, const char* path) {
      const std::size_t number = modules.size();
      modules.push_back({{"idx", number},
                         {"name", std::to_string(number)},
                         {"path", path},
                         {"type", message("sentence_transformers.models.", type)}});
    };
    add("Transformer", "");
    add("Pooling", "1_Pooling");
    if (normalizes) add("Normalize", "2_Normalize");
    Json flags{{"word_embedding_dimension", width}};
    for (int mode = 0; mode < std::ssize(pooling_flags); ++mode)
      flags[pooling_flags[mode]] = pooling == static_cast<Pooling>(mode);

    create_folders((folder / pooling_file).parent_path());
    write_file(folder / modules_file, json_text(modules));
    write_file(folder / pooling_file, json_text(flags));
    write_file(folder / encoder_file, json_text({{"max_seq_length", max_length}, {"do_lower_case", lowers_case}}));
    if (!prompts.empty()) write_file(folder / prompts_file, json_text(prompts));
  }

 private:
  void read_modules(const std::filesystem::path& folder) {
    const Json json = read_json(folder / modules_file);
    std::vector<std::string> modules;
    for (const JsonView& module : JsonView(json, (folder / modules_file).string()).elements()) {
      const std::string& type = module["type"].string();
      modules.push_back(message(type.substr(type.rfind('.') + 1), " in '", module["path"].string(), "'"));
    }
    normalizes = modules.size() == 3 && modules[2].starts_with("Normalize ");
    const bool is_usual = modules.size() == (normalizes ? 3U : 2U) && modules[0] == "Transformer in ''" &&
                          modules[1] == "Pooling in '1_Pooling'";
    require(is_usual, (folder / modules_file).string(), " has ", quoted_list(modules),
            ", but only a Transformer, its Pooling and Normalize are supported");
  }

  void read_pooling(const std::filesystem::path& folder) {
    const Json json = read_json(folder / pooling_file);
    const JsonView file(json, (folder / pooling_file).string());
    std::vector<std::string> modes;
    if (const JsonView named = file["pooling_mode"]) {
      for (const JsonView& mode : named.json().is_array() ? named.elements() : std::vector{named})
        modes.push_back(mode.string());
    }
    for (const auto& entry : file.object()) {
      if (!file["pooling_mode"] && entry.first.starts_with("pooling_mode_") && file[entry.first].boolean_or(false))
        modes.push_back(entry.first);
    }
    for (int mode = 0; mode < std::ssize(pooling_names) && modes.size() == 1; ++mode) {
      if (modes[0] == pooling_names[mode] || modes[0] == pooling_flags[mode]) pooling = static_cast<Pooling>(mode);
    }
    require(pooling.has_value(), file.place(), " pools by ", modes.empty() ? "nothing" : quoted_list(modes),
            ", but only the mean, the first token and the last are supported");
    require(prompt.empty() || file["include_prompt"].boolean_or(true), file.place(),
            ": pooling that leaves out the prompt is not supported");
  }
};

}  // namespace halfstep::detail::tasks::embedding_task
