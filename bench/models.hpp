#pragma once

#include <halfstep/models/bert/bert_config.hpp>

#include <algorithm>
#include <string>

namespace bench {

/// The shapes of the published models; compare/peer.py has the same.
inline halfstep::BertConfig config_of(const std::string& model, halfstep::Index length) {
  using halfstep::Architecture;
  halfstep::BertConfig config{.positions = std::max<halfstep::Index>(512, length), .labels = {"0", "1"}};
  const std::string family = model.substr(0, model.rfind('-'));
  if (model.ends_with("-large")) config.layers = 24, config.width = 1024, config.heads = 16, config.feed_forward = 4096;
  if (model == "minilm") {
    config.layers = 6, config.width = 384, config.feed_forward = 1536;
  } else if (model == "distilbert") {
    config.layers = 6, config.architecture = Architecture::distilbert;
  } else if (family == "xlnet") {
    config.architecture = Architecture::xlnet, config.vocabulary = 32000;
  } else if (family == "xlm-r") {
    config.architecture = Architecture::xlm_roberta, config.vocabulary = 250002, config.positions += 2;
    config.token_types = config.padding_id = 1;
  } else {
    halfstep::detail::require(family == "bert", "there is no model '", model, "'");
  }
  if (model.ends_with("-tiny")) {  // For rehearsals.
    config.vocabulary = 30522;
    config.layers = config.heads = 1;
    config.width = config.feed_forward = 64;
  }
  return config;
}

}  // namespace bench
