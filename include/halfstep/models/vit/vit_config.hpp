#pragma once

#include <halfstep/backend/kernels/functions.hpp>
#include <halfstep/models/scores.hpp>
#include <halfstep/vision/preprocessing.hpp>

#include <map>
#include <string>
#include <vector>

namespace halfstep {

/// The models that `Vit` can be.
enum class VitArchitecture {
  vit,
  dinov2,  ///< Scales each residual branch, and classifies by the patches' mean as well as by the class token.
};

/// A vision transformer. The defaults are ViT-base's.
struct VitConfig {
  VitArchitecture architecture = VitArchitecture::vit;
  /// The side of the images that the table of positions is for. It is interpolated for others.
  Index image_size = 224;
  Index patch_size = 16;
  Index width = 768;
  Index layers = 12;
  Index heads = 12;
  Index feed_forward = 3072;
  Nonlinearity activation = Nonlinearity::gelu;
  /// Of the queries, keys and values.
  bool attention_bias = true;
  double layer_norm_epsilon = 1e-12;
  double initializer_range = 0.02;
  /// On the embeddings and the residual branches.
  double dropout = 0;
  double attention_dropout = 0;

  /// Only DINOv2 has these three: SwiGLU in place of `activation`, with two thirds of `feed_forward` units; the first
  /// value of the branches' scales; and the rate at which an image skips a branch.
  bool swiglu = false;
  double layer_scale = 1;
  double drop_connect = 0;

  /// The classes' names, for a model with a classifier.
  std::vector<std::string> labels{};
  Problem problem = Problem::single_label;
  ImagePreprocessing preprocessing{.crop_share = 1,
                                   .keep_aspect = false,
                                   .interpolation = Interpolation::bilinear,
                                   .mean = {0.5, 0.5, 0.5},
                                   .deviation = {0.5, 0.5, 0.5},
                                   .crop_at_even = false};
  /// The layers, from 0, to keep in the model's second policy. This is not saved.
  std::vector<Index> wide_layers{};
  /// Whatever else shapes the model's input or output. It is only saved and read back.
  std::map<std::string, std::string> task_settings{};
};

namespace detail {

/// What `transformers` calls an architecture and its modules.
struct VitNames {
  const char* model_type;  ///< Also the encoder's name under a classifier.
  const char* class_name;
  const char* layers;
  const char* attention_norm;
  const char* query;
  const char* key;
  const char* value;
  const char* attention_output;
  const char* feed_forward_norm;
};

inline constexpr VitNames vit_names[] = {{.model_type = "vit",
                                          .class_name = "ViT",
                                          .layers = "layers",
                                          .attention_norm = "layernorm_before",
                                          .query = "attention.q_proj",
                                          .key = "attention.k_proj",
                                          .value = "attention.v_proj",
                                          .attention_output = "attention.o_proj",
                                          .feed_forward_norm = "layernorm_after"},
                                         {.model_type = "dinov2",
                                          .class_name = "Dinov2",
                                          .layers = "encoder.layer",
                                          .attention_norm = "norm1",
                                          .query = "attention.attention.query",
                                          .key = "attention.attention.key",
                                          .value = "attention.attention.value",
                                          .attention_output = "attention.output.dense",
                                          .feed_forward_norm = "norm2"}};
inline constexpr const char* vit_classifier = "classifier";

inline const VitNames& names_of(const VitConfig& config) { return vit_names[static_cast<int>(config.architecture)]; }
inline bool is_dinov2(const VitConfig& config) { return config.architecture == VitArchitecture::dinov2; }

/// Throws if no model can be made of it, and otherwise returns it. `owner` starts the message.
inline const VitConfig& checked(const VitConfig& config, const std::string& owner) {
  require(config.layers > 0, owner, ": needs at least one layer, but has ", config.layers);
  require(config.patch_size > 0 && config.patch_size <= config.image_size, owner, ": a patch_size of ",
          config.patch_size, " does not fit an image_size of ", config.image_size);
  require(config.heads > 0 && config.width % config.heads == 0, owner, ": a width of ", config.width,
          " does not divide into ", config.heads, " heads");
  for (const double rate : {config.dropout, config.attention_dropout, config.drop_connect})
    require(rate >= 0 && rate < 1, owner, ": a dropout rate must be in [0, 1), but is ", rate);
  require(is_dinov2(config) || (!config.swiglu && config.layer_scale == 1 && config.drop_connect == 0), owner,
          ": ViT has no swiglu, layer_scale or drop_connect; only DINOv2 does");
  return config;
}

}  // namespace detail
}  // namespace halfstep
