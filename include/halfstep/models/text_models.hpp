#pragma once

#include <halfstep/models/bert/bert.hpp>
#include <halfstep/models/llama/llama.hpp>
#include <halfstep/models/modernbert/modernbert.hpp>
#include <halfstep/models/mpnet/mpnet.hpp>
#include <halfstep/models/text/pretrained.hpp>
#include <halfstep/models/token_classifier.hpp>

// The architectures that the library knows by itself.
namespace halfstep {
namespace detail {

template <template <class...> class List>
using WithOwnArchitectures = List<BertConfig, ModernBertConfig, MpnetConfig, LlamaConfig>;

template <class... Configs>
struct FormatList {
  static TextFormats formats() { return text_formats<Configs...>; }
};

}  // namespace detail

/// `fetch_model` for those architectures. What cannot be loaded is refused before its weights are downloaded.
inline std::filesystem::path fetch_text_model(const std::string& name_or_folder, const HubOptions& options = {}) {
  return detail::fetch_one_of(detail::WithOwnArchitectures<detail::FormatList>::formats(), name_or_folder, options);
}

/// Short for `read_config<BertConfig>`.
inline BertConfig read_bert_config(const std::filesystem::path& folder) { return read_config<BertConfig>(folder); }

}  // namespace halfstep
