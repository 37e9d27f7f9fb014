#pragma once

#include <halfstep/optim/optimizer_state.hpp>
#include <halfstep/optim/tensor_state.hpp>

#include <algorithm>

namespace halfstep::detail {

[[gnu::cold]] HALFSTEP_CORE_INLINE OptimizerState::OptimizerState(std::string name, const ParameterList& parameters,
                                                                  const CommonOptions& options,
                                                                  const kernel::UpdateRule& rule)
    : name_(std::move(name)),
      rule_(rule),
      rate_(options.lr),
      max_norm_(options.clip_norm),
      schedule_(options.schedule) {
  for (const NamedParameter& parameter : parameters) {
    ParameterState& state = *parameter.state;
    require(parameter.step_kernels != nullptr, name_, ": this list of parameters was not made for updates");
    std::shared_ptr<void> claim = state.history.optimizers.lock();
    if (!claim) claim = std::make_shared<char>();
    state.history.optimizers = claim;
    if (state.path.empty()) state.path = parameter.path;  // Nothing initialises a view.
    const bool decays = options.decay_vectors || state.shape.rank() > 1;
    tensors_.push_back({.path = parameter.path,
                        .parameter = parameter.state,
                        .claim = claim,
                        .kernels = parameter.step_kernels,
                        .rate = options.lr,
                        .weight_decay = decays ? options.weight_decay : 0});
  }
  for (const ParameterGroup& group : options.groups) apply(group, paths_of(parameters));
  for (const std::string& policy : precisions_of(parameters))
    precision_ += (precision_.empty() ? "" : " and ") + policy;
  validate();
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void OptimizerState::add_special_update(SpecialUpdate update) {
  if (special_update_of(update.policy) == nullptr) special_updates_.push_back(std::move(update));
}

[[gnu::cold]] HALFSTEP_CORE_INLINE Index OptimizerState::updates() const { return counts_ ? counts_.read().back() : 0; }

HALFSTEP_CORE_INLINE bool OptimizerState::needs_scaling() const {
  for (const TrainedTensor& tensor : tensors_) {
    if (tensor.parameter->type->needs_scaling) return true;
  }
  return false;
}

HALFSTEP_CORE_INLINE bool OptimizerState::has_statistics() const {
  for (const TrainedTensor& tensor : tensors_) {
    if (tensor.parameter->statistic && !tensor.parameter->frozen) return true;
  }
  return false;
}

HALFSTEP_CORE_INLINE void OptimizerState::require_schedule_for(Index steps) {
  if (traced_ || schedule_.decay == Decay::none || most_updates_ + steps <= schedule_.total_steps) return;
  most_updates_ = updates();
  require(most_updates_ + steps <= schedule_.total_steps, name_, ": its schedule ends after ", schedule_.total_steps,
          " updates, and later steps would move nothing, but it has made ", most_updates_, " and is asked for ", steps,
          " more; raise the schedule's total_steps, or make a new optimizer");
}

HALFSTEP_CORE_INLINE void OptimizerState::prepare_gradients() const {
  if (!traced_) runtime().refuse_while_planning("step another optimizer");
  require_own_weights("step");
  // Only AdamW's updates can be replayed, and an average needs every row at every step.
  const bool by_rows = rule_.kind == kernel::UpdateRule::Kind::adam && special_updates_.empty() && !averaging_;
  bool any = false;
  for (const TrainedTensor& tensor : tensors_) {
    ParameterState& parameter = *tensor.parameter;
    require(&parameter.runtime() == &runtime(), name_, ": '", tensor.path, "' belongs to another context");
    if (parameter.frozen) parameter.clear_gradient();  // It was frozen after the forward pass.
    if (parameter.gradient.present && !by_rows) parameter.make_dense();
    any |= parameter.gradient.present;
  }
  require(any, name_, ": no parameter has a gradient; call backward before each step");
}

HALFSTEP_CORE_INLINE GradientTable OptimizerState::measure(const Accumulation& accumulation, bool unscale) {
  Runtime& device = runtime();
  GradientTable table = make_table();
  const kernel::SlotRange& last = table.ranges.back().slots;
  const Buffer<double> squares(device, last.first_task + last.task_count, Purpose::workspace), total(device, 1);
  for (const auto& [policy, range] : table.ranges) policy->squares(device, range, squares.data(), unscale);
  kernels().sum(device, squares.data(), squares.size(), total.data());
  kernels().check_norm(device, {{}, total.data(), accumulation.state.data(), table.record.data()});
  for (TrainedTensor& tensor : tensors_) {
    if (unscale) tensor.parameter->gradient.accumulation = nullptr;
  }
  return table;
}

HALFSTEP_CORE_INLINE StepResult OptimizerState::update(const GradientTable& table, const Accumulation& accumulation,
                                                       kernel::ScalerState* scaler,
                                                       const kernel::ScaleRule& scale_rule) {
  decide(table, accumulation, scaler, scale_rule);
  if (averaging_) begin_averages(tensors_);
  for (const auto& [tensor, slot, ids] : table.rows) {
    if (!tensor->row_update) tensor->row_update = std::make_shared<RowUpdate>(tensor->parameter);
    const Index count = std::ssize(tensor->parameter->sparse.table->gradient.rows);
    tensor->row_update->prepare(tensor->moments, rule_,
                                {.count = count, .ids = ids.data(), .record = table.record.data()});
  }
  for (const GradientTable::Range& range : table.ranges) move_weights(table, range);
  for (const auto& [tensor, slot, ids] : table.rows) {
    const ParameterState& parameter = *tensor->parameter;
    parameter.sparse.table->kernels->log_update(parameter, table.slots.data() + slot, table.record.data());
  }
  if (averaging_) move_averages(tensors_, *averaging_, table.record.data());
  if (Reducer* reducer = reducer_of(runtime())) reducer->publish(*this);
  for (TrainedTensor& tensor : tensors_) {
    ParameterState& parameter = *tensor.parameter;
    if (parameter.gradient.present) {
      parameter.history.version = ++parameter.version;
      tensor.reached = true;
    }
    parameter.clear_gradient();
  }
  ++most_updates_;
  has_stepped_ = true;
  return Access::make<StepResult>(table.record, rate_);
}

[[gnu::cold]] HALFSTEP_CORE_INLINE OptimizerState OptimizerState::for_tracing(Trace& trace) const {
  for (const TrainedTensor& tensor : tensors_) preserve(trace, tensor.parameter);
  OptimizerState copy = *this;
  copy.traced_ = true;
  return copy;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE Index OptimizerState::bytes_not_yet_taken() const {
  Index bytes = 0;
  for (const TrainedTensor& tensor : tensors_) {
    const ParameterState& p = *tensor.parameter;
    if (p.frozen || p.gradient.values || p.sparse.table || tensor.reached) continue;
    bytes += p.size() * ((averaging_ ? 2 : 1) * p.type->accumulator_bytes + moment_count() * p.type->master_bytes);
  }
  return bytes;
}

HALFSTEP_CORE_INLINE std::vector<std::string> OptimizerState::never_reached() const {
  std::vector<std::string> paths;
  for (const TrainedTensor& tensor : tensors_) {
    if (!tensor.reached && !tensor.parameter->frozen && !tensor.parameter->statistic) paths.push_back(tensor.path);
  }
  return paths;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void OptimizerState::require_kept(const ParameterList& kept,
                                                                     const char* keeper) const {
  for (const TrainedTensor& tensor : tensors_) {
    bool found = tensor.parameter->frozen;
    for (const NamedParameter& parameter : kept) found |= parameter.state == tensor.parameter;
    require(found, keeper, " would not keep '", tensor.path, "', which ", name_, " trains. Give ", keeper,
            " the whole model, after any add_lora or new layer");
  }
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void OptimizerState::keep_average(const AverageOptions& options) {
  require(options.decay >= 0 && options.decay < 1, "keep_average: the decay must be in [0, 1), but is ", options.decay);
  averaging_ = options;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE AverageScope OptimizerState::use_average() {
  require_average("use_average");
  std::shared_ptr<void> swap = average_in_use_.lock();
  if (!swap) swap = swap_in_averages(tensors_);
  average_in_use_ = swap;
  return Access::make<AverageScope>(std::move(swap));
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void OptimizerState::adopt_average() {
  require_average("adopt_average");
  require_own_weights("adopt its average");
  write_averages(tensors_);
  for (TrainedTensor& tensor : tensors_) tensor.drop_average();
}

HALFSTEP_CORE_INLINE void OptimizerState::require_average(const char* op) const {
  require(keeps_average(), op, ": ", name_, " keeps no average; call keep_average before training");
  if (!traced_) runtime().refuse_while_planning("replace the weights by their average");
}

HALFSTEP_CORE_INLINE void OptimizerState::require_own_weights(const char* action) const {
  require(average_in_use_.expired(), name_, ": cannot ", action,
          " while use_average() has given the model its averaged weights; end that scope first");
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void OptimizerState::visit_state(const State& state) {
  require_own_weights("be saved or restored");
  if (averaging_)
    state.setting("average", message("decay ", averaging_->decay, averaging_->warmup ? " after a warm-up" : ""));
  state.setting("kind", message(name_, rule_.nesterov ? " with Nesterov's momentum" : "",
                                rule_.adapts_vectors ? " adapting vectors" : ""));
  state.setting("betas", message(rule_.betas[0], " and ", rule_.betas[1]));
  state.setting("epsilon", rule_.epsilon);
  state.setting("clip_norm", max_norm_);
  state.setting("decay", schedule_.decay == Decay::none     ? "none"
                         : schedule_.decay == Decay::linear ? "linear"
                                                            : "cosine");
  StateOf{state}.circumstance("warmup_steps", schedule_.warmup_steps);
  state("lr_factor", rate_factor);
  std::vector<Index> counts = counts_ ? counts_.read() : std::vector<Index>(tensors_.size() + 1);
  state("updates", counts.back());
  for (TrainedTensor& tensor : tensors_) {
    if (!tensor.parameter->statistic)
      state.setting("tensors." + tensor.path, message("lr ", tensor.rate, ", weight decay ", tensor.weight_decay));
    Index& count = counts[&tensor - tensors_.data()];
    state("updates." + tensor.path, count);
    tensor.reached |= count > 0;
    visit_moments(state, tensor);
    visit_average(state, tensor);
    visit_backlog(state, tensor, rule_);
    if (Reducer* reducer = reducer_of(runtime()); reducer && state.restoring()) reducer->keep_own_part(tensor);
  }
  if (!state.restoring()) return;
  make_counts();
  counts_.write(0, counts);
  most_updates_ = counts.back();
  has_stepped_ = true;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void OptimizerState::apply(const ParameterGroup& group,
                                                              const std::vector<std::string>& paths) {
  for (const std::string& pattern : group.match) {
    require_match(pattern, paths, name_.c_str());
    for (TrainedTensor& tensor : tensors_) {
      if (!selects(pattern, tensor.path)) continue;
      tensor.rate = group.lr.value_or(tensor.rate);
      tensor.weight_decay = group.weight_decay.value_or(tensor.weight_decay);
    }
  }
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void OptimizerState::validate() const {
  const auto non_negative = [&](const char* what, double value) {
    require(value >= 0 && math::is_finite(value), name_, ": ", what, " must be finite and not negative, but is ",
            value);
  };
  require(!tensors_.empty(), name_, ": the model has no parameters");
  for (const TrainedTensor& tensor : tensors_) {
    non_negative("lr", tensor.rate);
    non_negative("weight_decay", tensor.weight_decay);
  }
  non_negative("clip_norm", max_norm_);
  for (const double beta : rule_.betas)
    require(beta >= 0 && beta < 1, name_, ": a momentum or beta must be in [0, 1), but is ", beta);
  require(static_cast<float>(rule_.epsilon) > 0, name_, ": epsilon must be positive in float, but is ", rule_.epsilon);
  require(schedule_.warmup_steps >= 0 &&
              (schedule_.decay == Decay::none || schedule_.total_steps >= most(1, schedule_.warmup_steps)),
          name_, ": a decaying schedule needs total_steps of at least 1 and warmup_steps, but has ",
          schedule_.total_steps, " and ", schedule_.warmup_steps);
}

HALFSTEP_CORE_INLINE const SpecialUpdate* OptimizerState::special_update_of(const StepKernels* policy) const {
  for (const SpecialUpdate& update : special_updates_) {
    if (update.policy == policy) return &update;
  }
  return nullptr;
}

HALFSTEP_CORE_INLINE int OptimizerState::moment_count() const {
  int count = rule_.kind == kernel::UpdateRule::Kind::adam ? 2 : rule_.betas[0] > 0 ? 1 : 0;
  for (const SpecialUpdate& update : special_updates_) count = std::max(count, update.own_moments);
  return count;
}

HALFSTEP_CORE_INLINE void OptimizerState::make_counts() {
  if (!counts_) counts_ = Buffer<Index>::zeros(runtime(), std::ssize(tensors_) + 1, Purpose::optimizer_state);
}

HALFSTEP_CORE_INLINE GradientTable OptimizerState::make_table() {
  Runtime& device = runtime();
  make_counts();
  GradientTable table;
  std::vector<kernel::Slot> slots;
  Index tasks = 0;
  for (const TrainedTensor& leader : tensors_) {
    bool listed = false;
    for (const GradientTable::Range& range : table.ranges) listed |= range.policy == leader.kernels;
    if (!leader.parameter->gradient.present || listed) continue;
    kernel::SlotRange range{.slots = nullptr, .count = 0, .first_task = tasks, .task_count = 0};
    for (TrainedTensor& tensor : tensors_) {
      if (!tensor.parameter->gradient.present || tensor.kernels != leader.kernels) continue;
      slots.push_back(make_slot(tensor, tasks));
      const Index room = tensor.parameter->sparse.table ? cover_rows(table, tensor, slots) : slots.back().size;
      tasks += ceil_div(room, kernel::SlotRange::chunk);
      ++range.count;
    }
    range.task_count = tasks - range.first_task;
    table.ranges.push_back({leader.kernels, range});
  }
  table.slots = Buffer<kernel::Slot>::copy_of(device, slots);
  table.record = records_.next(device);
  const kernel::Slot* next = table.slots.data();
  for (auto& [policy, range] : table.ranges) range.slots = std::exchange(next, next + range.count);
  return table;
}

HALFSTEP_CORE_INLINE Index OptimizerState::cover_rows(GradientTable& table, TrainedTensor& tensor,
                                                      std::vector<kernel::Slot>& slots) const {
  const RowGradient& gradient = tensor.parameter->sparse.table->gradient;
  const Buffer<std::int32_t> ids(runtime(), gradient.capacity);
  ids.write(0, gradient.rows);
  table.rows.push_back({.tensor = &tensor, .slot = std::ssize(slots) - 1, .ids = ids});
  kernel::Slot& slot = slots.back();
  slot.rows = ids.data();
  slot.width = tensor.parameter->width();
  slot.size = std::ssize(gradient.rows) * slot.width;
  return gradient.capacity * slot.width;
}

HALFSTEP_CORE_INLINE kernel::Slot OptimizerState::make_slot(TrainedTensor& tensor, Index first_task) {
  const ParameterState& p = *tensor.parameter;
  const bool elsewhere = tensor.is_elsewhere();
  tensor.moments_made = p.statistic ? 0 : moment_count();
  for (int i = 0; i < tensor.moments_made && !elsewhere; ++i) {
    if (tensor.moments[i]) continue;
    tensor.moments[i] = Buffer<std::byte>::zeros(runtime(), p.size() * p.type->master_bytes, Purpose::optimizer_state);
  }
  return {.master = elsewhere ? nullptr : p.master->data(),
          .compute = p.compute->data(),
          .gradient = (p.sparse.table ? p.sparse.table->gradient.values : p.gradient.values)->data(),
          .moments = {tensor.moments[0].data(), tensor.moments[1].data()},
          .size = p.size(),
          .first_task = first_task,
          .updates = counts_.data() + (&tensor - tensors_.data()),
          .loss_scale = p.gradient.accumulation ? p.gradient.accumulation->scale() : nullptr,
          .share = p.gradient_share(),
          .rate = tensor.rate,
          .weight_decay = tensor.weight_decay,
          .corrections = {1, 1},
          .rounding = seeded(runtime().options.seed, "rounding").fork(tensor.path),
          .adapts = !elsewhere && (rule_.adapts_vectors || p.shape.rank() > 1)};
}

HALFSTEP_CORE_INLINE void OptimizerState::decide(const GradientTable& table, const Accumulation& accumulation,
                                                 kernel::ScalerState* scaler,
                                                 const kernel::ScaleRule& scale_rule) const {
  kernel::Decide decision{};
  decision.accumulation = accumulation.state.data();
  decision.total_weight = accumulation.weight;
  decision.scaler = scaler;
  decision.rule = scale_rule;
  decision.slots = table.slots.data();
  decision.slot_count = table.slots.size();
  decision.updates = counts_.data() + tensors_.size();
  decision.schedule = schedule_.ramp();
  decision.rate_factor = rate_factor;
  decision.max_norm = max_norm_;
  decision.betas[0] = rule_.betas[0];
  decision.betas[1] = rule_.betas[1];
  decision.record = table.record.data();
  decision.fault = runtime().fault();
  kernels().decide(runtime(), decision);
}

HALFSTEP_CORE_INLINE void OptimizerState::move_weights(const GradientTable& table,
                                                       const GradientTable::Range& range) const {
  const SpecialUpdate* special = special_update_of(range.policy);
  if (special != nullptr && special->own_rule) return special->own_rule(runtime(), range.slots, table.record.data());
  if (special != nullptr) {
    kernel::Slot* const slots = table.slots.data();
    special->adapt_rates(runtime(), range.slots, slots + (range.slots.slots - slots), rule_, table.record.data());
  }
  range.policy->update(runtime(), range.slots, rule_, table.record.data());
}

}  // namespace halfstep::detail
