#pragma once

#include <halfstep/optim/optimizer.hpp>
#include <halfstep/replicas/gradient_sum.hpp>

// Hosts talk through Group, whose every exchange names its topic, and devices through Link. In each step the ranks
// agree on three things: at the first backward pass, on the power of two that it starts from; at the last, on the dense
// gradients that any of them will have; and after it, on the total weight and the tables' rows.
//
// The dense gradients go from the model's last tensor to its first, each bucket as soon as the tape has passed its last
// use, and the loss's sum travels with them. Every decision of the step then follows from the same bits on every rank.
// No collective is captured in a graph.
namespace halfstep::detail {

/// Every rank has the whole model and a share of each batch.
class DataParallel final : public Reducer {
 public:
  DataParallel(Runtime& runtime, const std::function<std::unique_ptr<Link>(Runtime&)>& connect)
      : channel_(runtime, connect) {}

  double total(double own) override {
    double sum = 0;
    for (const auto& value : channel_.exchange("in a pass through the model", std::vector{own})) sum += value[0];
    return sum;
  }

  void sum_now(void* values, Index count, Index element_bytes) override {
    sums_in_passes_ = true;
    channel_.add({values, count, element_bytes});
    channel_.finish();
  }

  void pool_moments(const Link::Array& moments, double own, double all) override {
    const Buffer<double> sums(channel_.runtime, moments.count, Purpose::workspace);
    channel_.convert_moments(moments, own, sums.data(), true);
    sum_now(sums.data(), sums.size(), sizeof(double));
    channel_.convert_moments(moments, all, sums.data(), false);
  }

  /// The largest tensors first, each to the rank that has least so far.
  void shard(OptimizerState& optimizer) override {
    if (!channel_.group.options.shard) return;
    std::vector<Index> loads(channel_.group.size);
    std::vector<TrainedTensor*> open;
    for (TrainedTensor& tensor : optimizer.tensors()) {
      if (tensor.shard) loads[tensor.shard->owner] += tensor.parameter->size();
      if (!tensor.shard && !tensor.parameter->frozen && !tensor.parameter->statistic) open.push_back(&tensor);
    }
    std::stable_sort(open.begin(), open.end(),
                     [](auto* a, auto* b) { return a->parameter->size() > b->parameter->size(); });
    for (TrainedTensor* tensor : open) {
      const std::shared_ptr<Shard>& earlier = tensor->parameter->shard;  // Another optimizer's.
      const auto owner =
          earlier ? earlier->owner : static_cast<int>(std::min_element(loads.begin(), loads.end()) - loads.begin());
      loads[owner] += tensor->parameter->size();
      tensor->shard = channel_.group.add_shard(owner);
    }
    for (TrainedTensor& tensor : optimizer.tensors()) keep_own_part(tensor);
  }

  void keep_own_part(TrainedTensor& tensor) override {
    ParameterState& p = *tensor.parameter;
    if (!tensor.shard) return;
    const bool own = tensor.shard->owner == channel_.group.rank;
    if (!p.sparse.dense) p.make_dense();  // Reading a row that is behind would need its moments.
    if (!own) tensor.moments = {};
    if (!own) tensor.average = {};
    require(!p.shard || p.shard->owner == tensor.shard->owner, "two optimizers shard '", p.path, "' differently");
    if (p.shard || p.frozen || p.master == p.compute) return;
    p.shard = tensor.shard;
    p.provenance.source = nullptr;
    p.shard->arrays[0] = p.master;
    if (!own) p.master = nullptr;
  }

  void overlap(OptimizerState& optimizer, const Tape& tape, Pass& pass) override {
    begin(optimizer, pass.accumulation, tape);
    // A rank that skips a layer would put its buckets elsewhere among BatchNorm's sums, which wait for them anyway.
    if (!sums_in_passes_) pass.after_node = [this, &pass](std::uint64_t order) { sum_->after_node(pass, order); };
  }

  void sum_gradients(OptimizerState& optimizer, const std::shared_ptr<Accumulation>& accumulation) override {
    if (std::count(accumulation->summed_for.begin(), accumulation->summed_for.end(), &optimizer) > 0) return;
    if (accumulation->reference == 0) accumulation->start_from(total(0));
    if (!sum_) begin(optimizer, accumulation, {});
    sum_->finish();
    sum_.reset();
    accumulation->summed_for.push_back(&optimizer);
  }

  void abandon() override {
    sum_.reset();
    channel_.abandon();
  }

  void publish(OptimizerState& optimizer) override {
    for (const TrainedTensor& tensor : optimizer.tensors()) {
      const ParameterState& p = *tensor.parameter;
      if (tensor.shard && p.gradient.present)
        channel_.add(p.compute, p.size(), tensor.parameter->type->compute_bytes, tensor.shard->owner);
    }
    channel_.finish();
  }

  void publish_averages(std::span<const TrainedTensor> tensors) override {
    for (const TrainedTensor& tensor : tensors) {
      const ParameterState& p = *tensor.parameter;
      if (tensor.shard && tensor.has_average())
        channel_.add(p.compute, p.size(), p.type->compute_bytes, tensor.shard->owner);
    }
    channel_.finish();
  }

 private:
  void begin(OptimizerState& optimizer, const std::shared_ptr<Accumulation>& accumulation, const Tape& tape) {
    if (!channel_.runtime.shapes_only() && !std::exchange(optimizer.compared_with_ranks, true)) compare(optimizer);
    shard(optimizer);
    sum_.emplace(channel_, optimizer.tensors(), accumulation, tape);
  }

  /// Nothing would bring ranks together that start apart. The first weights of each tensor stand for the rest.
  [[gnu::cold]] void compare(OptimizerState& optimizer) const {
    std::vector<std::uint64_t> hashes{channel_.runtime.options.seed};
    for (const TrainedTensor& tensor : optimizer.tensors()) {
      const ParameterState& p = *tensor.parameter;
      const auto first = Buffer<char>(p.compute, p.size() * tensor.parameter->type->compute_bytes)
                             .read(0, least(p.size(), 512) * tensor.parameter->type->compute_bytes);
      const std::string settings = message(tensor.path, p.shape, p.frozen, tensor.rate, " ", tensor.weight_decay);
      hashes.push_back(RandomKey{}.fork(settings).fork(std::string_view(first.data(), first.size())).value);
    }
    const auto all = channel_.exchange("comparing models", hashes);
    for (std::size_t rank = 1; rank < all.size(); ++rank) {
      require(all[rank][0] == all[0][0], "rank ", rank, " has another seed than rank 0");
      require(all[rank].size() == all[0].size(), "rank ", rank, " has another model than rank 0");
      for (std::size_t i = 1; i < hashes.size(); ++i) {
        require(all[rank][i] == all[0][i], "rank ", rank, " has other weights or settings than rank 0 for '",
                optimizer.tensors()[i - 1].path, "'");
      }
    }
  }

  Channel channel_;
  std::optional<GradientSum> sum_;
  bool sums_in_passes_ = false;
};

}  // namespace halfstep::detail
