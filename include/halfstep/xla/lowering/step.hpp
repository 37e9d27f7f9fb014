#pragma once

#include <halfstep/backend/kernels/step.hpp>
#include <halfstep/xla/recorder.hpp>

// The decisions of a step. Their settings are inputs, so that the plan's program serves the run.
namespace halfstep::detail::xla {

/// One of the structs in backend/kernels/step.hpp, with a value for each field.
struct Fields {
  static Fields load(Recorder& r, const void* address, const char* layout) {
    const Index count = std::ssize(std::string_view(layout));
    const Value all = r.read({address, layout}, {count});
    Fields fields;
    for (Index i = 0; i < count; ++i) fields.values.push_back(element(all, i));
    return fields;
  }

  void store(Recorder& r, const void* address, const char* layout) {
    for (Value& value : values) value = value.is_number() ? constant(r.program, Type::f64, value.number, {1}) : value;
    for (Value& value : values) value = cast(value, Type::f64);
    r.store({address, layout}, {std::ssize(values)}, concatenate(values, 0));
  }

  Value& operator[](int field) { return values[field]; }

  std::vector<Value> values;
};

namespace scaler_field {
enum { scale, good_steps, hopeless_skips, loss_sum, overflow };  // An accumulation adds the last two.
}
namespace record_field {
enum { norm, clip, rate_factor, scale, loss, updates, skipped };
}
inline constexpr const char *scaler_layout = "dii", *accumulation_layout = "diidb", *record_layout = "dddddib";
static_assert(sizeof(kernel::ScalerState) == 24 && sizeof(kernel::AccumulationState) == 40 &&
              sizeof(kernel::StepRecord) == 56);

/// All of an optimizer's counts of updates, which are one allocation.
struct Counts {
  Counts(Recorder& r, const Index* any) {
    const Place place = r.storage.locate(any);
    first = any - place.offset / Index{sizeof(Index)};
    values = r.read_state({first, "i"}, {place.block.bytes / Index{sizeof(Index)}});
  }

  const Index* first;
  Value values;
};

inline void lower(Recorder& r, const kernel::AddLoss& k) {
  Fields state =
      k.scaler ? Fields::load(r, k.scaler, scaler_layout) : Fields::load(r, k.accumulation, accumulation_layout);
  state.values.resize(scaler_field::overflow + 1);
  if (k.loss) {
    const Value loss = r.read(k.loss, {1});
    state[scaler_field::loss_sum] = state[scaler_field::loss_sum] + loss * r.input(k.factor);
  }
  state.store(r, k.accumulation, accumulation_layout);
}

inline void lower(Recorder& r, const kernel::CheckNorm& k) {
  Fields state = Fields::load(r, k.accumulation, accumulation_layout);
  const Value norm = sqrt(r.read(k.squares, {1}));
  const Value overflows = !is_finite(norm);
  Fields{{norm, 1, 0, state[scaler_field::scale], 0, 0, overflows}}.store(r, k.record, record_layout);
  state[scaler_field::overflow] = choose(overflows, 1, state[scaler_field::overflow]);
  state.store(r, k.accumulation, accumulation_layout);
}

/// Ramp's factor.
inline Value schedule_at(Recorder& r, const Ramp& ramp, Value at) {
  const Value top = r.input(static_cast<double>(ramp.top));
  Value falling = 1;
  if (ramp.fall != Ramp::Fall::none) {
    const Value end = r.input(static_cast<double>(ramp.end));
    const Value done = at - top;
    const Value progress = done / (end - top);
    falling = ramp.fall == Ramp::Fall::linear ? 1 - progress : 0.5 + 0.5 * cos(progress * 3.14159265358979323846);
    falling = choose(at >= end, 0, falling);
  }
  const Value rising = (at + 1) / top;
  return choose(at < top, rising, falling);
}

/// See Decide::move_scale.
inline Fields next_scale(Recorder& r, const kernel::ScaleRule& rule, Fields state, Value overflow) {
  using namespace scaler_field;
  const Value lowest = r.input(rule.lowest);
  const Value highest = r.input(rule.highest);
  const Value lowered = math::larger(state[scale] * r.input(rule.backoff), lowest);
  const Value raised = state[scale] * r.input(rule.growth);
  const Value good = state[good_steps] + 1;
  const Value grows = good >= r.input(static_cast<double>(rule.interval));
  const Value grown = choose(grows, choose(raised < highest, raised, highest), state[scale]);
  const Value hopeless = overflow & (state[scale] <= lowest);
  return {{choose(overflow, lowered, grown), choose(overflow | grows, 0, good),
           choose(hopeless, state[hopeless_skips] + 1, 0)}};
}

/// Adam's corrections are left to the update, which finds them from the counts.
inline void lower(Recorder& r, const kernel::Decide& k) {
  Fields state = Fields::load(r, k.accumulation, accumulation_layout);
  const Value bad_loss = !is_finite(state[scaler_field::loss_sum]);
  const Value skip = bad_loss | (state[scaler_field::overflow] != 0);

  const Counts counts(r, k.updates);
  std::vector<double> steps(counts.values.shape()[0]);
  for (const kernel::Slot& slot : r.on_host(k.slots, k.slot_count)) steps[slot.updates - counts.first] = 1;
  steps[k.updates - counts.first] = 1;
  const Value after = counts.values + choose(skip, 0, r.input(steps));
  r.store({counts.first, "i"}, after.shape(), after);

  Fields record = Fields::load(r, k.record, record_layout);
  const Value weight = r.input(k.total_weight);
  const Value factor = r.input(k.rate_factor);
  const Value most_norm = r.input(k.max_norm > 0 ? k.max_norm : math::infinity<double>());
  const Value norm = record[record_field::norm];
  record[record_field::skipped] = skip;
  record[record_field::loss] = choose(weight > 0, state[scaler_field::loss_sum] / weight, 0);
  record[record_field::rate_factor] =
      factor * schedule_at(r, k.schedule, element(counts.values, k.updates - counts.first));
  record[record_field::clip] = choose(norm > most_norm, most_norm / norm, 1);
  record[record_field::updates] = element(after, k.updates - counts.first);
  record.store(r, k.record, record_layout);

  Fields next = next_scale(r, k.rule, state, skip);
  const Value gives_up = next[scaler_field::hopeless_skips] >= TrainingFault::most_hopeless_skips;
  const Value of_gradients = choose(gives_up, static_cast<int>(Fault::gradients_not_finite), 0);
  r.report(cast(choose(bad_loss, static_cast<int>(Fault::loss_not_finite), of_gradients), Type::i32));
  // The forward pass does not depend on the scale, so a bad loss leaves that.
  const Value before = r.read({k.scaler, scaler_layout}, {std::ssize(next.values)});
  r.store({k.scaler, scaler_layout}, before.shape(), choose(bad_loss, before, concatenate(next.values, 0)));
}

}  // namespace halfstep::detail::xla
