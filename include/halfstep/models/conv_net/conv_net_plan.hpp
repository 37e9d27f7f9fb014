#pragma once

#include <halfstep/nn/batch_norm.hpp>
#include <halfstep/ops/sliding.hpp>

#include <cmath>
#include <optional>
#include <string>
#include <vector>

// EfficientNet and ResNet as lists of blocks, with the names that timm or `transformers` gives their parameters.
namespace halfstep::detail {

/// A convolution without bias, and its BatchNorm.
struct UnitPlan {
  std::string conv, norm;
  Index inputs, outputs, size = 1, stride = 1;
  Nonlinearity activation = Nonlinearity::none;
  Padding padding = Padding::all(size / 2);
  bool depthwise = false;
};

struct BlockPlan {
  std::vector<UnitPlan> units{};
  bool residual = false;
  std::optional<UnitPlan> shortcut{};
  Index squeezed = 0;  ///< If positive, squeeze-excitation comes before the last unit.
  std::string reduce{}, expand{};
};

struct ConvNetPlan {
  std::string architecture;
  bool from_timm;
  std::string prefix, classifier;  ///< The prefix is for the encoder under a classifier.
  UnitPlan stem;
  bool pools_stem = false, pools_by_max = false;
  std::vector<BlockPlan> blocks{};
  std::optional<UnitPlan> top{};
  BatchNormOptions norm{};

  Index features() const { return top ? top->outputs : blocks.back().units.back().outputs; }
};

/// The defaults are B0's.
struct EfficientNetShape {
  double width = 1, depth = 1, squeeze = 0.25;
  Index divisor = 8;
  std::vector<Index> repeats{1, 2, 2, 3, 3, 4, 1}, sizes{3, 3, 5, 3, 5, 5, 3}, strides{1, 2, 2, 2, 1, 2, 1};
  std::vector<Index> expansions{1, 6, 6, 6, 6, 6, 6}, outputs{16, 24, 40, 80, 112, 192, 320};
  Nonlinearity activation = Nonlinearity::silu;

  /// To the nearest multiple of the divisor, but never more than a tenth down.
  Index channels(Index base) const {
    const double wanted = static_cast<double>(base) * width;
    const Index nearest =
        most(divisor, static_cast<Index>(wanted + static_cast<double>(divisor) / 2) / divisor * divisor);
    return static_cast<double>(nearest) < 0.9 * wanted ? nearest + divisor : nearest;
  }
};

/// `padding(block, size, stride)` gives a depthwise convolution's, or the stem's for block -1.
template <class PaddingOf>
ConvNetPlan efficientnet_plan(const std::string& architecture, bool timm, const EfficientNetShape& shape,
                              const PaddingOf& padding) {
  const Nonlinearity act = shape.activation;
  Index channels = shape.channels(32);
  ConvNetPlan plan{architecture,
                   timm,
                   timm ? "" : "efficientnet",
                   "classifier",
                   {timm ? "conv_stem" : "embeddings.convolution", timm ? "bn1" : "embeddings.batchnorm", 3, channels,
                    3, 2, act, padding(-1, 3, 2)}};
  for (std::size_t stage = 0; stage < shape.repeats.size(); ++stage) {
    for (Index i = 0; static_cast<double>(i) < shape.depth * static_cast<double>(shape.repeats[stage]); ++i) {
      const Index number = std::ssize(plan.blocks), wide = channels * shape.expansions[stage],
                  size = shape.sizes[stage];
      const Index outputs = shape.channels(shape.outputs[stage]), stride = i == 0 ? shape.strides[stage] : 1;
      const std::string block = timm ? message("blocks.", stage, ".", i, ".") : message("encoder.blocks.", number, ".");
      const auto name = [&](const char* in_timm, const char* otherwise) {
        return block + (timm ? in_timm : otherwise);
      };
      const bool expands = wide != channels;
      BlockPlan part{.residual = stride == 1 && channels == outputs && (timm || i > 0),
                     .squeezed = most(1, static_cast<Index>(static_cast<double>(channels) * shape.squeeze)),
                     .reduce = name("se.conv_reduce", "squeeze_excite.reduce"),
                     .expand = name("se.conv_expand", "squeeze_excite.expand")};
      if (expands)
        part.units.push_back(
            {name("conv_pw", "expansion.expand_conv"), name("bn1", "expansion.expand_bn"), channels, wide, 1, 1, act});
      part.units.push_back({name("conv_dw", "depthwise_conv.depthwise_conv"),
                            name(expands ? "bn2" : "bn1", "depthwise_conv.depthwise_norm"), wide, wide, size, stride,
                            act, padding(number, size, stride), true});
      part.units.push_back({name(expands ? "conv_pwl" : "conv_pw", "projection.project_conv"),
                            name(expands ? "bn3" : "bn2", "projection.project_bn"), wide, outputs});
      plan.blocks.push_back(part);
      channels = outputs;
    }
  }
  plan.top = {timm ? "conv_head" : "encoder.top_conv",
              timm ? "bn2" : "encoder.top_bn",
              channels,
              shape.channels(1280),
              1,
              1,
              act};
  return plan;
}

/// The defaults are ResNet-50's.
struct ResNetShape {
  bool bottleneck = true;
  std::vector<Index> repeats{3, 4, 6, 3}, outputs{256, 512, 1024, 2048};
  Index stem = 64;
  bool strides_first_stage = false, strides_first_unit = false;
  Nonlinearity activation = Nonlinearity::relu;
};

inline ConvNetPlan resnet_plan(const std::string& architecture, bool timm, const ResNetShape& shape) {
  Index channels = shape.stem;
  ConvNetPlan plan{architecture,
                   timm,
                   timm ? "" : "resnet",
                   timm ? "fc" : "classifier.1",
                   {timm ? "conv1" : "embedder.embedder.convolution", timm ? "bn1" : "embedder.embedder.normalization",
                    3, channels, 7, 2, shape.activation},
                   true};
  for (std::size_t stage = 0; stage < shape.repeats.size(); ++stage) {
    for (Index i = 0; i < shape.repeats[stage]; ++i) {
      const Index outputs = shape.outputs[stage], stride = i == 0 && (stage > 0 || shape.strides_first_stage) ? 2 : 1;
      const std::string block =
          timm ? message("layer", stage + 1, ".", i, ".") : message("encoder.stages.", stage, ".layers.", i, ".");
      BlockPlan part{.residual = true};
      const auto add = [&](Index to, Index size, Index step) {
        const std::size_t k = part.units.size();
        part.units.push_back({block + (timm ? message("conv", k + 1) : message("layer.", k, ".convolution")),
                              block + (timm ? message("bn", k + 1) : message("layer.", k, ".normalization")),
                              k == 0 ? channels : part.units.back().outputs, to, size, step, shape.activation});
      };
      if (shape.bottleneck) {
        add(outputs / 4, 1, shape.strides_first_unit ? stride : 1),
            add(outputs / 4, 3, shape.strides_first_unit ? 1 : stride), add(outputs, 1, 1);
      } else {
        add(outputs, 3, stride), add(outputs, 3, 1);
      }
      if (channels != outputs || stride != 1) {
        part.shortcut = {block + (timm ? "downsample.0" : "shortcut.convolution"),
                         block + (timm ? "downsample.1" : "shortcut.normalization"),
                         channels,
                         outputs,
                         1,
                         stride};
      }
      plan.blocks.push_back(part);
      channels = outputs;
    }
  }
  return plan;
}

}  // namespace halfstep::detail
