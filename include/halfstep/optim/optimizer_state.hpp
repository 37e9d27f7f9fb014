#pragma once

#include <halfstep/autograd/parameter_list.hpp>
#include <halfstep/optim/diagnosis.hpp>
#include <halfstep/optim/step_result.hpp>
#include <halfstep/optim/tensor_state.hpp>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace halfstep {

/// Other settings for the parameters that any pattern selects. Where groups overlap, the later one wins.
struct ParameterGroup {
  std::vector<std::string> match{};
  std::optional<double> lr{};
  std::optional<double> weight_decay{};
};

namespace detail {

/// An optimizer's gradients, laid out for one launch per policy.
struct GradientTable {
  Buffer<kernel::Slot> slots;
  std::vector<std::pair<const StepKernels*, kernel::SlotRange>> ranges;
  RecordPlace record;

  /// A table's slot, which covers the rows that have a gradient.
  struct Rows {
    TrainedTensor* tensor;
    Index slot;
    Buffer<std::int32_t> ids;
  };
  std::vector<Rows> rows;
};

class OptimizerState {
 public:
  template <class Options>
  [[gnu::cold]] OptimizerState(const char* name, const ParameterList& parameters, const Options& options,
                               const kernel::UpdateRule& rule)
      : name_(name), rule_(rule), rate_(options.lr), max_norm_(options.clip_norm), schedule_(options.schedule) {
    for (const NamedParameter& parameter : parameters) {
      const double decay = options.decay_vectors || parameter.shape().rank() > 1 ? options.weight_decay : 0;
      tensors_.push_back({nullptr, parameter.path, parameter.state, parameter.step_kernels, options.lr, decay});
      if (parameter.state->path.empty()) parameter.state->path = parameter.path;  // Nothing initialises a view.
    }
    for (const ParameterGroup& group : options.groups) apply(group, paths_of(parameters));
    validate();
  }

  Runtime& runtime() const { return tensors_.front().parameter->runtime(); }
  const StepKernels& kernels() const { return *tensors_.front().kernels; }
  std::vector<TrainedTensor>& tensors() { return tensors_; }
  Index updates() const { return counts_ ? counts_.read().back() : 0; }

  bool needs_scaling() const {
    return std::any_of(tensors_.begin(), tensors_.end(),
                       [](const auto& tensor) { return tensor.parameter->type->needs_scaling; });
  }

  bool has_statistics() const {
    return std::any_of(tensors_.begin(), tensors_.end(),
                       [](const auto& tensor) { return tensor.parameter->statistic && !tensor.parameter->frozen; });
  }

  [[gnu::cold]] std::string precision() const {
    std::set<const StepKernels*> seen;
    std::string names;
    for (const TrainedTensor& tensor : tensors_) {
      if (!tensor.parameter->statistic && seen.insert(tensor.kernels).second)
        names += (names.empty() ? "" : " and ") + tensor.parameter->type->precision();
    }
    return names;
  }

  /// Before any optimizer of a step measures, since several may share a table.
  void prepare_gradients() const {
    if (!traced_) runtime().refuse_while_planning("step another optimizer");
    // Only AdamW's updates can be replayed.
    const bool by_rows = rule_.kind == kernel::UpdateRule::Kind::adam && adapt_rates.empty();
    bool any = false;
    for (const TrainedTensor& tensor : tensors_) {
      require(&tensor.parameter->runtime() == &runtime(), name_, ": '", tensor.path, "' belongs to another context");
      if (tensor.parameter->frozen) tensor.parameter->clear_gradient();  // It was frozen after the forward pass.
      if (tensor.parameter->has_gradient && !by_rows) tensor.parameter->make_dense();
      any |= tensor.parameter->has_gradient;
    }
    require(any, name_, ": no parameter has a gradient; call backward before each step");
  }

  /// Takes the gradients' norm and tells the window whether it is finite. With `unscale`, stores the true gradients.
  GradientTable measure(const Window& window, bool unscale) {
    Runtime& device = runtime();
    GradientTable table = make_table();
    const auto& last = table.ranges.back().second;
    const Buffer<double> squares(device, last.first_task + last.task_count, Purpose::workspace), total(device, 1);
    for (const auto& [policy, range] : table.ranges) policy->squares(device, range, squares.data(), unscale);
    kernels().sum(device, squares.data(), squares.size(), total.data());
    kernels().check_norm(device, {{}, total.data(), window.state.data(), table.record.data()});
    for (TrainedTensor& tensor : tensors_) {
      if (unscale) tensor.parameter->window = nullptr;
    }
    return table;
  }

  /// Updates or skips, as the device decides, and consumes the gradients either way.
  StepResult update(const GradientTable& table, const Window& window, kernel::ScalerState* scaler,
                    const kernel::ScaleRule& rule) {
    Runtime& device = runtime();
    kernels().decide(device, {{},
                              window.state.data(),
                              window.weight,
                              scaler,
                              rule,
                              table.slots.data(),
                              table.slots.size(),
                              counts_.data() + tensors_.size(),
                              schedule_,
                              rate_factor,
                              max_norm_,
                              {rule_.betas[0], rule_.betas[1]},
                              table.record.data(),
                              device.fault()});
    for (const auto& [tensor, slot, ids] : table.rows) {
      if (!tensor->row_update) tensor->row_update = std::make_shared<RowUpdate>(tensor->parameter);
      const Index count = std::ssize(tensor->parameter->by_rows->gradient.rows);
      tensor->row_update->prepare(tensor->moments, rule_,
                                  {.count = count, .ids = ids.data(), .record = table.record.data()});
    }
    for (const auto& [policy, range] : table.ranges) {
      if (const auto adapt = adapt_rates.find(policy); adapt != adapt_rates.end()) {
        kernel::Slot* slots = table.slots.data();
        adapt->second(device, range, slots + (range.slots - slots), rule_, table.record.data());
      }
      const auto user = user_updates.find(policy);
      user != user_updates.end() ? user->second(device, range, table.record.data())
                                 : policy->update(device, range, rule_, table.record.data());
    }
    for (const auto& [tensor, slot, ids] : table.rows) {
      const ParameterState& parameter = *tensor->parameter;
      parameter.by_rows->kernels->log_update(parameter, table.slots.data() + slot, table.record.data());
    }
    if (device.team) device.team->publish(*this);
    for (TrainedTensor& tensor : tensors_) {
      if (tensor.parameter->has_gradient) ++tensor.parameter->version, tensor.reached = true;
      tensor.parameter->clear_gradient();
    }
    return Access::make<StepResult>(table.record, rate_);
  }

  /// A copy for a trace to step, which leaves this one and the parameters as they were.
  [[gnu::cold]] OptimizerState for_tracing(Trace& trace) const {
    for (const TrainedTensor& tensor : tensors_) preserve(trace, tensor.parameter);
    OptimizerState copy = *this;
    copy.traced_ = true;
    return copy;
  }

  /// What the trainable tensors that have never had a gradient would take with one.
  [[gnu::cold]] Index bytes_not_yet_taken() const {
    Index bytes = 0;
    for (const TrainedTensor& tensor : tensors_) {
      const ParameterState& p = *tensor.parameter;
      if (p.frozen || p.gradient || p.by_rows || tensor.reached) continue;
      bytes += p.size() * (std::max<Index>(tensor.parameter->type->master_bytes, 4) +
                           moment_count() * tensor.parameter->type->master_bytes);
    }
    return bytes;
  }

  void add_suspects(Diagnosis& diagnosis) const {
    for (const TrainedTensor& tensor : tensors_) diagnosis.suspects.push_back({tensor.parameter, tensor.kernels});
  }

  /// The paths of the trainable tensors that have had no gradient.
  std::vector<std::string> never_reached() const {
    std::vector<std::string> paths;
    for (const TrainedTensor& tensor : tensors_) {
      if (!tensor.reached && !tensor.parameter->frozen && !tensor.parameter->statistic) paths.push_back(tensor.path);
    }
    return paths;
  }

  [[gnu::cold]] void visit_state(const State& state) {
    state.setting("kind", message(name_, rule_.nesterov ? " with Nesterov's momentum" : "",
                                  rule_.adapts_vectors ? " adapting vectors" : ""));
    state.setting("betas", message(rule_.betas[0], " and ", rule_.betas[1]));
    state.setting("epsilon", rule_.epsilon), state.setting("clip_norm", max_norm_);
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
      visit_backlog(state, tensor, rule_);
      if (state.restoring() && runtime().team) runtime().team->keep_own_part(tensor);
    }
    if (state.restoring()) make_counts(), counts_.write(0, counts);
  }

  double rate_factor = 1;
  bool compared_with_ranks = false;
  std::shared_ptr<Window> last_window;
  /// For each policy, what changes its slots' rates just before the update.
  std::map<const StepKernels*, void (*)(Runtime&, const kernel::SlotRange&, kernel::Slot*, const kernel::UpdateRule&,
                                        const kernel::StepRecord*)>
      adapt_rates;
  /// For each policy, what takes the place of the rule.
  std::map<const StepKernels*, std::function<void(Runtime&, const kernel::SlotRange&, const kernel::StepRecord*)>>
      user_updates;
  int user_moments = 0;

 private:
  [[gnu::cold]] void apply(const ParameterGroup& group, const std::vector<std::string>& paths) {
    for (const std::string& pattern : group.match) {
      require_match(pattern, paths, name_.c_str());
      for (TrainedTensor& tensor : tensors_) {
        if (!selects(pattern, tensor.path)) continue;
        tensor.rate = group.lr.value_or(tensor.rate);
        tensor.weight_decay = group.weight_decay.value_or(tensor.weight_decay);
      }
    }
  }

  [[gnu::cold]] void validate() const {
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
    require(static_cast<float>(rule_.epsilon) > 0, name_, ": epsilon must be positive in float, but is ",
            rule_.epsilon);
    require(schedule_.warmup_steps >= 0 &&
                (schedule_.decay == Decay::none || schedule_.total_steps >= std::max<Index>(1, schedule_.warmup_steps)),
            name_, ": a decaying schedule needs total_steps of at least 1 and warmup_steps, but has ",
            schedule_.total_steps, " and ", schedule_.warmup_steps);
  }

  int moment_count() const {
    return rule_.kind == kernel::UpdateRule::Kind::adam ? 2 : rule_.betas[0] > 0 ? 1 : user_moments;
  }

  /// One for each tensor, since one that is thawed late needs its own bias correction, then the optimizer's.
  void make_counts() {
    if (!counts_) counts_ = Buffer<Index>::zeros(runtime(), std::ssize(tensors_) + 1, Purpose::optimizer_state);
  }

  GradientTable make_table() {
    Runtime& device = runtime();
    make_counts();
    GradientTable table;
    std::vector<kernel::Slot> slots;
    Index tasks = 0;
    for (const TrainedTensor& leader : tensors_) {
      const auto listed = [&](const auto& range) { return range.first == leader.kernels; };
      if (!leader.parameter->has_gradient || std::any_of(table.ranges.begin(), table.ranges.end(), listed)) continue;
      kernel::SlotRange range{nullptr, 0, tasks, 0};
      for (TrainedTensor& tensor : tensors_) {
        if (!tensor.parameter->has_gradient || tensor.kernels != leader.kernels) continue;
        slots.push_back(make_slot(tensor, tasks));
        const Index room = tensor.parameter->by_rows ? cover_rows(table, tensor, slots) : slots.back().size;
        tasks += ceil_div(room, kernel::SlotRange::chunk);
        ++range.count;
      }
      range.task_count = tasks - range.first_task;
      table.ranges.emplace_back(leader.kernels, range);
    }
    table.slots = Buffer<kernel::Slot>::copy_of(device, slots);
    table.record = records_.next(device);
    const kernel::Slot* next = table.slots.data();
    for (auto& [policy, range] : table.ranges) range.slots = std::exchange(next, next + range.count);
    return table;
  }

  /// Narrows the last slot to the rows that have a gradient, and returns the size that the gradient has room for.
  Index cover_rows(GradientTable& table, TrainedTensor& tensor, std::vector<kernel::Slot>& slots) const {
    const RowGradient& gradient = tensor.parameter->by_rows->gradient;
    const Buffer<std::int32_t> ids(runtime(), gradient.capacity);
    ids.write(0, gradient.rows);
    table.rows.push_back({&tensor, std::ssize(slots) - 1, ids});
    kernel::Slot& slot = slots.back();
    slot.rows = ids.data(), slot.width = tensor.parameter->width();
    slot.size = std::ssize(gradient.rows) * slot.width;
    return gradient.capacity * slot.width;
  }

  kernel::Slot make_slot(TrainedTensor& tensor, Index first_task) {
    const ParameterState& p = *tensor.parameter;
    const bool elsewhere = tensor.is_elsewhere();
    tensor.moments_made = p.statistic ? 0 : moment_count();
    for (int i = 0; i < tensor.moments_made && !elsewhere; ++i) {
      if (tensor.moments[i]) continue;
      tensor.moments[i] = Buffer<std::byte>::zeros(runtime(), p.size() * tensor.parameter->type->master_bytes,
                                                   Purpose::optimizer_state);
    }
    return {elsewhere ? nullptr : p.master->data(),
            p.compute->data(),
            (p.by_rows ? p.by_rows->gradient.values : p.gradient)->data(),
            {tensor.moments[0].data(), tensor.moments[1].data()},
            p.size(),
            first_task,
            counts_.data() + (&tensor - tensors_.data()),
            p.window ? p.window->scale() : nullptr,
            p.gradient_share(),
            tensor.rate,
            tensor.weight_decay,
            {1, 1},
            seeded(runtime().options.seed, "rounding").fork(tensor.path),
            !elsewhere && (rule_.adapts_vectors || p.shape.rank() > 1)};
  }

  std::string name_;
  kernel::UpdateRule rule_;
  double rate_, max_norm_;
  Schedule schedule_;
  std::vector<TrainedTensor> tensors_;
  Buffer<Index> counts_;
  RecordBook records_;
  bool traced_ = false;
};

}  // namespace detail
}  // namespace halfstep
