#pragma once

#include <halfstep/replicas/row_sum.hpp>

#include <limits>
#include <map>

namespace halfstep::detail {

/// Sums one optimizer's gradients over the ranks, for one step. A rank may lack any of them.
class GradientSum {
 public:
  /// The ranks agree on the dense gradients that there will be once `tape` has run. Those go first, in buckets, from
  /// the model's last tensor to its first.
  GradientSum(Channel& channel, std::vector<TrainedTensor>& tensors, std::shared_ptr<Accumulation> accumulation,
              const Tape& tape)
      : channel_(channel), tensors_(tensors), accumulation_(std::move(accumulation)) {
    std::map<const ParameterState*, std::uint64_t> last_node;
    for (const auto& [order, node] : tape) {
      for (const ParameterState* parameter : node->trains) last_node[parameter] = order;
    }
    std::vector<char> coming;
    for (const TrainedTensor& tensor : tensors_) {
      ParameterState& p = *tensor.parameter;
      if (p.frozen || (p.gradient.accumulation && p.gradient.accumulation != accumulation_)) p.clear_gradient();
      const bool has_or_gets = is_unsummed(p) || (!p.frozen && last_node.contains(&p));
      coming.push_back(has_or_gets && p.sparse.dense && !p.statistic ? 1 : 0);
    }
    const auto all = channel_.exchange("summing gradients", coming);
    for (Index i = std::ssize(tensors_) - 1; i >= 0; --i) {
      if (std::none_of(all.begin(), all.end(), [i](const auto& theirs) { return theirs.at(i) != 0; })) continue;
      tensors_[i].parameter->make_dense();
      const auto node = last_node.find(tensors_[i].parameter.get());
      early_.push_back(
          {&tensors_[i], node == last_node.end() ? std::numeric_limits<std::uint64_t>::max() : node->second});
    }
  }

  /// Sends the buckets that no node before this one adds to.
  void after_node(const Pass& pass, std::uint64_t order) {
    while (final_ < early_.size() && early_[final_].last_node >= order) {
      const TrainedTensor& tensor = *early_[final_++].tensor;
      final_bytes_ += tensor.parameter->size() * tensor.parameter->type->accumulator_bytes;
      if (final_bytes_ < channel_.group.options.bucket_bytes) continue;
      pass.sums.finish(pass.runtime);
      send_bucket();
    }
    channel_.progress();
  }

  void finish() {
    after_node({channel_.runtime, accumulation_}, 0);
    send_bucket();
    sum_the_rest();
    channel_.finish();
  }

 private:
  struct Early {
    const TrainedTensor* tensor;
    std::uint64_t last_node;
  };

  /// What the ranks have of a table, or of a running statistic.
  struct Late {
    int holders = 0, by_rows = 0;
    RowUnion rows{};
  };

  bool is_unsummed(const ParameterState& p) const {
    return p.gradient.present && p.gradient.accumulation == accumulation_ && !p.gradient.summed;
  }

  void mark_summed(const std::shared_ptr<ParameterState>& p) const {
    note_gradient(p, accumulation_);
    p->gradient.summed = true;
  }

  void send_bucket() {
    for (; sent_ < final_; ++sent_) sum_dense(*early_[sent_].tensor, channel_.group.options.bf16_gradients);
    final_bytes_ = 0;
    channel_.start();
  }

  void sum_dense(const TrainedTensor& tensor, bool narrow) {
    ParameterState& p = *tensor.parameter;
    Runtime& runtime = channel_.runtime;
    const Index size = p.size(), bytes = tensor.parameter->type->accumulator_bytes;
    if (!p.gradient.values)
      p.gradient.values = std::make_shared<Allocation>(runtime, size * bytes, tape_state(runtime).gradient_purpose);
    if (!p.gradient.present) Buffer<std::byte>(p.gradient.values, size * bytes).zero();
    mark_summed(tensor.parameter);
    if (!narrow) return channel_.add(p.gradient.values, size, bytes);
    const Buffer<bfloat16> wire(runtime, size, Purpose::workspace);
    const Link::Array wide{p.gradient.values->data(), size, bytes}, travelling{wire.data(), size, sizeof(bfloat16)};
    channel_.convert(wide, travelling);
    channel_.add(wire.allocation(), size, sizeof(bfloat16));
    channel_.afterwards([&channel = channel_, travelling, wide] { channel.convert(travelling, wide); });
  }

  /// The accumulation's weight and a hash of its terms' shares, then for each tensor that is left: its number, whether
  /// it has a gradient, and for a table that goes by rows, its uses, its room, and the count and numbers of its rows.
  std::vector<Index> describe_the_rest() const {
    std::vector<Index> words{bit_cast<Index>(accumulation_->weight), 0};
    for (const double share : accumulation_->term_shares)
      words[1] =
          bit_cast<Index>(RandomKey{bit_cast<std::uint64_t>(words[1])}.fork(bit_cast<std::uint64_t>(share)).value);
    for (Index i = 0; i < std::ssize(tensors_); ++i) {
      const ParameterState& p = *tensors_[i].parameter;
      const bool has = is_unsummed(p);
      if (!has && (!p.sparse.table || p.gradient.summed)) continue;
      const RowGradient none, &own = p.sparse.table && has ? p.sparse.table->gradient : none;
      words.insert(words.end(), {i, has ? 1 : 0, own.uses, p.sparse.table ? p.sparse.table->gradient.capacity : -1,
                                 std::ssize(own.rows)});
      words.insert(words.end(), own.rows.begin(), own.rows.end());
    }
    return words;
  }

  void sum_the_rest() {
    std::map<Index, Late> late;
    double weight = 0;
    Index shares = 0;
    for (const std::vector<Index>& words : channel_.exchange("summing tables", describe_the_rest())) {
      weight += bit_cast<double>(words[0]);
      if (shares == 0) shares = words[1];
      accumulation_->approximate |= words[1] != 0 && words[1] != shares;
      for (auto word = words.begin() + 2; word != words.end(); word += 5 + word[4]) {
        Late& entry = late[word[0]];
        entry.holders += static_cast<int>(word[1]);
        entry.by_rows += word[3] >= 0 ? 1 : 0;
        entry.rows.uses += word[2];
        entry.rows.capacity = most(entry.rows.capacity, word[3]);
        for (Index i = 0; i < word[4]; ++i) entry.rows.rows.push_back(static_cast<std::int32_t>(word[5 + i]));
      }
    }
    for (auto& [number, entry] : late) {
      if (entry.holders > 0) sum_late(tensors_[number], entry);
    }
    if (!accumulation_->summed_for.empty()) return;
    accumulation_->weight = weight;
    channel_.add({&accumulation_->state.data()->loss_sum, 1, sizeof(double)});
  }

  void sum_late(const TrainedTensor& tensor, Late& entry) {
    ParameterState& p = *tensor.parameter;
    const Group& group = channel_.group;
    if (entry.by_rows == group.size) {
      sum_rows(channel_, tensor, std::move(entry.rows));
      return mark_summed(tensor.parameter);
    }
    if (p.statistic && group.options.shared_batch_norm && entry.holders == group.size)
      return mark_summed(tensor.parameter);
    p.make_dense();
    sum_dense(tensor, false);
    if (!p.statistic) return;
    channel_.afterwards([&runtime = channel_.runtime, &tensor, holders = entry.holders] {
      tensor.kernels->multiply(runtime, tensor.parameter->gradient.values->data(), tensor.parameter->size(),
                               1.0 / holders);
    });
  }

  Channel& channel_;
  std::vector<TrainedTensor>& tensors_;
  std::shared_ptr<Accumulation> accumulation_;
  std::vector<Early> early_;
  std::size_t final_ = 0, sent_ = 0;
  Index final_bytes_ = 0;
};

}  // namespace halfstep::detail
