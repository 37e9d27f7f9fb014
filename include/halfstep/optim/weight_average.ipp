#pragma once

#include <halfstep/optim/reducer.hpp>
#include <halfstep/optim/weight_average.hpp>

#include <vector>

namespace halfstep::detail {

/// One launch for each policy, on those of the tensors whose average is on this rank.
HALFSTEP_CORE_INLINE void launch_average(std::vector<const TrainedTensor*> tensors, const kernel::AverageRule& rule) {
  while (!tensors.empty()) {
    const StepKernels* const policy = tensors.front()->kernels;
    Runtime& runtime = tensors.front()->parameter->runtime();
    std::vector<const TrainedTensor*> others;
    std::vector<kernel::Slot> slots;
    Index tasks = 0;
    for (const TrainedTensor* tensor : tensors) {
      if (tensor->kernels != policy) {
        others.push_back(tensor);
        continue;
      }
      kernel::Slot& slot = slots.emplace_back();
      slot.master = tensor->parameter->master->data();
      slot.moments[0] = tensor->average.data();
      slot.size = tensor->parameter->size();
      slot.first_task = tasks;
      tasks += ceil_div(slot.size, kernel::SlotRange::chunk);
    }
    const auto device = Buffer<kernel::Slot>::copy_of(runtime, slots);
    policy->average(runtime, {.slots = device.data(), .count = device.size(), .first_task = 0, .task_count = tasks},
                    rule);
    tensors = std::move(others);
  }
}

HALFSTEP_CORE_INLINE void begin_averages(std::span<TrainedTensor> tensors) {
  std::vector<const TrainedTensor*> begun;
  for (TrainedTensor& tensor : tensors) {
    const ParameterState& parameter = *tensor.parameter;
    if (parameter.frozen) tensor.drop_average();
    if (tensor.averaged || !parameter.gradient.present) continue;
    tensor.averaged = true;
    if (tensor.is_elsewhere()) continue;
    tensor.average = {parameter.runtime(), parameter.size() * parameter.type->accumulator_bytes,
                      Purpose::optimizer_state};
    begun.push_back(&tensor);
  }
  launch_average(std::move(begun), {.decay = 0, .warmup = false, .record = nullptr});
}

HALFSTEP_CORE_INLINE void move_averages(std::span<TrainedTensor> tensors, const AverageOptions& options,
                                        const kernel::StepRecord* record) {
  std::vector<const TrainedTensor*> here;
  for (const TrainedTensor& tensor : tensors) {
    if (tensor.average) here.push_back(&tensor);
  }
  launch_average(std::move(here), {.decay = options.decay, .warmup = options.warmup, .record = record});
}

HALFSTEP_CORE_INLINE void copy_array(const Allocation& to, const Allocation& from, Index bytes) {
  if (bytes > 0 && !to.memory().shapes_only()) to.memory().copy(to.data(), from.data(), bytes);
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void write_averages(std::span<TrainedTensor> tensors) {
  for (const TrainedTensor& tensor : tensors) {
    if (!tensor.has_average()) continue;
    ParameterState& parameter = *tensor.parameter;
    ++parameter.version;
    if (!tensor.average) continue;
    if (!parameter.type->master_is_compute)
      copy_array(*parameter.master, *tensor.average.allocation(), tensor.average.size());
    parameter.type->narrow(parameter.runtime(), tensor.average.data(), parameter.compute->data(), parameter.size());
  }
  if (Reducer* reducer = reducer_of(tensors.front().parameter->runtime())) reducer->publish_averages(tensors);
}

/// Holds a parameter's own weights, and puts them back in the end: its master, or where that is another rank's, its
/// compute weights. Between steps the room of its gradient is idle, so it holds them there and the memory plan stands.
class WeightsAside {
 public:
  explicit WeightsAside(std::shared_ptr<ParameterState> parameter)
      : parameter_(std::move(parameter)),
        origin_(parameter_->master ? parameter_->master : parameter_->compute),
        bytes_(parameter_->size() *
               (parameter_->master ? parameter_->type->master_bytes : parameter_->type->compute_bytes)) {
    Gradient& gradient = parameter_->gradient;
    const bool is_idle = gradient.values && !gradient.present && !parameter_->view;
    room_ = is_idle ? std::exchange(gradient.values, nullptr)
                    : allocate(parameter_->runtime(), bytes_, Purpose::activations);
    copy_array(*room_, *origin_, bytes_);
  }
  WeightsAside(const WeightsAside&) = delete;
  WeightsAside& operator=(const WeightsAside&) = delete;

  ~WeightsAside() {
    ParameterState& p = *parameter_;
    ++p.version;
    if (room_->purpose() == Purpose::gradients && !p.gradient.values) p.gradient.values = room_;
    try {
      copy_array(*origin_, *room_, bytes_);
      if (origin_ != p.compute) p.type->narrow(p.runtime(), origin_->data(), p.compute->data(), p.size());
    } catch (
        ...) {  // NOLINT(bugprone-empty-catch): only a device that has failed throws here, and it will do so again.
    }
  }

 private:
  std::shared_ptr<ParameterState> parameter_;
  std::shared_ptr<Allocation> origin_, room_;
  Index bytes_;
};

[[gnu::cold]] HALFSTEP_CORE_INLINE std::shared_ptr<void> swap_in_averages(std::span<TrainedTensor> tensors) {
  auto aside = std::make_shared<std::vector<std::unique_ptr<WeightsAside>>>();
  for (const TrainedTensor& tensor : tensors) {
    if (tensor.has_average()) aside->push_back(std::make_unique<WeightsAside>(tensor.parameter));
  }
  write_averages(tensors);
  return aside;
}

}  // namespace halfstep::detail
