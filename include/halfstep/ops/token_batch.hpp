#pragma once

#include <halfstep/ops/gather.hpp>

#include <memory>
#include <vector>

namespace halfstep {

/// Sequences of token ids on a device, end to end and without padding.
template <class D = Cpu>
class TokenBatch {
 public:
  using Sequences = std::vector<std::vector<std::int32_t>>;

  /// Without `type_ids`, every token has type 0.
  TokenBatch(const Context<D>& context, const Sequences& ids, const Sequences& type_ids = {}) {
    detail::require(type_ids.empty() || type_ids.size() == ids.size(), "TokenBatch: ", ids.size(),
                    " sequences of ids, but ", type_ids.size(), " of type ids");
    std::vector<std::int32_t> lengths, tokens, types;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      lengths.push_back(static_cast<std::int32_t>(ids[i].size()));
      tokens.insert(tokens.end(), ids[i].begin(), ids[i].end());
      if (type_ids.empty()) continue;
      detail::require(type_ids[i].size() == ids[i].size(), "TokenBatch: sequence ", i, " has ", ids[i].size(),
                      " ids, but ", type_ids[i].size(), " type ids");
      types.insert(types.end(), type_ids[i].begin(), type_ids[i].end());
    }
    types.resize(tokens.size());
    detail::Runtime& runtime = detail::runtime_of(context);
    layout_ = std::make_shared<detail::SequenceLayout>(runtime, std::move(lengths));
    ids_ = std::make_shared<detail::IndexList>(runtime, std::move(tokens));
    type_ids_ = std::make_shared<detail::IndexList>(runtime, std::move(types));
  }

  /// Keeps the tokens of a [sequences, length] batch whose mask is not 0, whichever side is padded.
  template <class Int>
  static TokenBatch from_padded(const Context<D>& context, const HostTensor<Int>& ids, const HostTensor<Int>& mask,
                                const HostTensor<Int>& type_ids = {}) {
    const auto real_tokens = [&](const HostTensor<Int>& padded) {
      for (const auto* tensor : {&padded, &mask}) {
        detail::require(
            ids.shape.rank() == 2 && tensor->shape == ids.shape && std::ssize(tensor->values) == ids.shape.elements(),
            "from_padded: needs tensors of one shape [sequences, length], but got ", ids.shape, " and ", tensor->shape,
            " with ", tensor->values.size(), " values");
      }
      const auto values = detail::to_int32(padded.values, "from_padded");
      Sequences sequences(ids.shape[0]);
      for (Index i = 0; i < std::ssize(values); ++i) {
        if (mask.values[i] != 0) sequences[i / ids.shape[1]].push_back(values[i]);
      }
      return sequences;
    };
    return TokenBatch(context, real_tokens(ids), type_ids.values.empty() ? Sequences{} : real_tokens(type_ids));
  }

  Context<D> context() const { return detail::Access::make<Context<D>>(detail::runtime_of(ids_->device)); }
  Index size() const { return layout_->count(); }
  Index tokens() const { return layout_->rows(); }
  Index longest() const { return layout_->longest; }

  /// What is embedded from these knows its sequences.
  Indices<D> ids() const { return indices(ids_); }
  Indices<D> type_ids() const { return indices(type_ids_); }
  Indices<D> positions() const { return indices(layout_->positions); }

 private:
  Indices<D> indices(const std::shared_ptr<detail::IndexList>& list) const {
    return detail::Access::make<Indices<D>>(list, layout_);
  }

  detail::Layout layout_;
  std::shared_ptr<detail::IndexList> ids_, type_ids_;
};

}  // namespace halfstep
