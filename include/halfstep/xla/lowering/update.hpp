#pragma once

#include <halfstep/backend/kernels/average.hpp>
#include <halfstep/backend/kernels/commit.hpp>
#include <halfstep/backend/kernels/trust_ratio.hpp>
#include <halfstep/xla/lowering/dropout.hpp>
#include <halfstep/xla/lowering/step.hpp>

#include <set>

// The kernels on an optimizer's tensors. The host has uploaded their table, so each tensor gets code of its own.
namespace halfstep::detail::xla {

/// A range of slots. What differs between them is a vector with an element for each.
class Slots {
 public:
  Slots(Recorder& r, const kernel::SlotRange& range) : all(r.on_host(range.slots, range.count)), r_(r) {}

  template <class Field>
  Value each(const Field& field) const {
    std::vector<std::decay_t<std::invoke_result_t<Field, const kernel::Slot&>>> values;
    values.reserve(all.size());
    for (const kernel::Slot& slot : all) values.push_back(std::invoke(field, slot));
    return r_.input(values);
  }

  /// Slot::unit
  Value units() const {
    Value units = each([](const kernel::Slot& slot) { return slot.loss_scale ? slot.share : 1; });
    std::set<const double*> seen{nullptr};
    for (const kernel::Slot& first : all) {
      if (!seen.insert(first.loss_scale).second) continue;
      const Value has_it = each([&](const kernel::Slot& slot) { return slot.loss_scale == first.loss_scale ? 1 : 0; });
      const Value scaled = units / r_.read(first.loss_scale, {1});
      units = choose(has_it == 1, scaled, units);
    }
    return units;
  }

  Value counts() const {
    const Counts counts(r_, all.front().updates);
    const auto place = [&](const kernel::Slot& slot) { return static_cast<std::int32_t>(slot.updates - counts.first); };
    return pick(counts.values, 0, each(place));
  }

  /// That of one of its arrays, so that a matrix stays one.
  Frame shape_of(const kernel::Slot& slot, Array like) const {
    const Frame frame = r_.flat(like, slot.size);
    return frame.varies ? Frame{slot.size} : frame;
  }

  const std::vector<kernel::Slot> all;

 private:
  Recorder& r_;
};

/// Stores the sum of all slots' terms in the first task's place.
inline void store_total(Recorder& r, const kernel::SlotRange& range, double* squares, const std::vector<Value>& terms) {
  if (range.task_count > 0) r.store(squares + range.first_task, {1}, sum(cast(concatenate(terms, 0), Type::f64)));
}

inline void lower_gradient_squares(Recorder& r, const kernel::SlotRange& range, Type type, double* out, bool unscale) {
  const Slots slots(r, range);
  const Value units = cast(slots.units(), type);
  std::vector<Value> terms;
  terms.reserve(slots.all.size());
  for (const kernel::Slot& slot : slots.all) {
    const Array gradient = Array(slot.gradient, type);
    const Frame frame = slots.shape_of(slot, gradient);
    const Value unit = element(units, std::ssize(terms));
    const Value g = r.read(gradient, frame) * unit;
    terms.push_back(sum(g * g));
    if (unscale) r.store(gradient, frame, g);
  }
  store_total(r, range, out, terms);
}

template <class A>
void lower(Recorder& r, const kernel::GradientSquares<A>& k) {
  lower_gradient_squares(r, k, type_of<A>(), k.squares, k.unscale);
}

template <class A>
void lower(Recorder& r, const kernel::CheckStaged<A>& k) {
  std::vector<Value> terms;
  for (const kernel::Slot& slot : r.on_host(k.slots, k.count)) {
    const Value total = sum(abs(r.read(static_cast<const A*>(slot.gradient), {slot.size})));
    terms.push_back(choose(is_finite(total), 0, total));
  }
  store_total(r, k, k.squares, terms);
}

template <class A>
void lower(Recorder& r, const kernel::Commit<A>& k) {
  const Value skipped = Fields::load(r, k.record, record_layout)[record_field::skipped] != 0;
  for (const kernel::Slot& slot : r.on_host(k.slots, k.count)) {
    const auto* const statistic = static_cast<const A*>(slot.master);
    const Value old = r.read(statistic, {slot.size});
    r.store(statistic, {slot.size}, choose(skipped, old, r.read(static_cast<const A*>(slot.gradient), {slot.size})));
  }
}

template <class M>
void lower(Recorder& r, const kernel::Average<M>& k) {
  Value skipped;
  Value share;
  if (k.rule.record) {
    Fields record = Fields::load(r, k.rule.record, record_layout);
    skipped = record[record_field::skipped] != 0;
    share = r.input(1 - k.rule.decay);
    if (k.rule.warmup) share = math::larger(share, 9 / (10 + record[record_field::updates]));
    share = cast(share, type_of<Wide<M>>());
  }
  const Slots slots(r, k);
  for (const kernel::Slot& slot : slots.all) {
    const auto* const weights = static_cast<const M*>(slot.master);
    const auto* const average = static_cast<const Wide<M>*>(slot.moments[0]);
    const Frame frame = slots.shape_of(slot, weights);
    Value next = r.load(weights, frame);
    if (k.rule.record) {
      const Value before = r.read(average, frame);
      next = choose(skipped, before, before + share * (next - before));
    }
    r.store(average, frame, next);
  }
}

/// RandomKey::fork, on u64.
inline Value fork(Value key, Value label) {
  const auto word = [&](std::uint64_t bits) { return constant_bits(*key.program, Type::u64, bits); };
  const auto mix = [&](Value x, int shift, std::uint64_t factor) {
    const Value mixed = x ^ x >> shift;
    return mixed * word(factor);
  };
  const Value step = word(0x9E3779B97F4A7C15ULL);
  const Value x = mix(mix(key + (label + 1) * step, 30, 0xBF58476D1CE4E5B9ULL), 27, 0x94D049BB133111EBULL);
  return x ^ x >> 31;
}

/// The arithmetic of Update and of LAMB's pass ahead of it.
class Updater {
 public:
  Updater(Recorder& r, const kernel::SlotRange& range, const kernel::UpdateRule& rule, const kernel::StepRecord* step,
          Type master)
      : r_(r), slots_(r, range), rule_(rule), master_(master), record_(Fields::load(r, step, record_layout)) {
    const Value counts = slots_.counts();
    skipped_ = record_[record_field::skipped] != 0;
    units_ = narrow(slots_.units() * record_[record_field::clip]);
    decays_ = slots_.each(&kernel::Slot::weight_decay);
    first_correction_ = is_adam() ? 1 - pow(rule.betas[0], counts) : 1;
    if (is_adam()) unbias_ = narrow(1 / sqrt(1 - pow(rule.betas[1], counts)));
    if (master != Type::bf16) return;
    const Value seeds = slots_.each([](const kernel::Slot& slot) { return slot.rounding.value; });
    const Value keys = fork(seeds, cast(cast(counts, Type::i32), Type::u64));
    for (int stream = 0; stream < 3; ++stream) {
      const Value key = fork(keys, constant(r.program, Type::u64, stream));
      streams_.push_back({cast(key & 0xFFFFFFFFU, Type::u32), cast(key >> 32, Type::u32)});
    }
  }

  /// `trust` has a factor for each slot's rate, or is empty.
  void update(Type compute, const std::vector<Value>& trust) {
    Value rates = slots_.each(&kernel::Slot::rate);
    if (!trust.empty()) rates = rates * trust[0];
    rates = rates * record_[record_field::rate_factor];
    const Value steps = narrow(rates / first_correction_);
    const Value decays = narrow(is_adam() ? rates * decays_ : decays_);
    for (Index i = 0; i < std::ssize(slots_.all); ++i) {
      const kernel::Slot& slot = slots_.all[i];
      if (slot.size == 0) continue;
      const Tensor t = load(i);
      const Value step = element(steps, i);
      const Value decay = element(decays, i) * t.weights;
      const Value moved = is_adam() ? t.weights - (decay + adam(t, step, true)) : t.weights - step * sgd(t, decay);
      const Value stored = store(t, slot.master, t.weights, moved, 2);
      if (compute != master_) r_.store(Array(slot.compute, compute), t.frame, stored);
    }
  }

  Value trust_ratios() {
    const Value steps = narrow(1 / first_correction_);
    const Value decays = narrow(decays_);
    std::vector<Value> ratios(slots_.all.size(), constant(r_.program, Type::f64, 1, {1}));
    for (Index i = 0; i < std::ssize(slots_.all); ++i) {
      if (!slots_.all[i].adapts || slots_.all[i].size == 0) continue;
      const Tensor t = load(i);
      const Value decay = element(decays, i) * t.weights;
      const Value change = decay + adam(t, element(steps, i), false);
      const Value weights = cast(sum(t.weights * t.weights), Type::f64);
      const Value changes = cast(sum(change * change), Type::f64);
      ratios[i] = choose((weights > 0) & (changes > 0), sqrt(weights / changes), 1);
    }
    return concatenate(ratios, 0);
  }

 private:
  struct Tensor {
    Index place;
    Frame frame;
    Value weights, gradient;
  };

  bool is_adam() const { return rule_.kind == kernel::UpdateRule::Kind::adam; }
  Value narrow(Value x) const { return cast(x, widened(master_)); }
  static Value flush(Value m) { return choose(abs(m) < 1e-30, 0, m); }

  Tensor load(Index place) const {
    const kernel::Slot& slot = slots_.all[place];
    const Array gradient = Array(slot.gradient, widened(master_));
    const Frame frame = slots_.shape_of(slot, gradient);
    const Value unit = element(units_, place);
    return {place, frame, r_.load(Array(slot.master, master_), frame), r_.read(gradient, frame) * unit};
  }

  const void* moment(const Tensor& t, int which) const { return slots_.all[t.place].moments[which]; }
  Value load_moment(const Tensor& t, int which) const {
    return widen(r_.read_state(Array(moment(t, which), master_), t.frame));
  }

  Value adam(const Tensor& t, Value step, bool stores) const {
    const Value first = load_moment(t, 0);
    const Value second = load_moment(t, 1);
    const Value m = flush(first * rule_.betas[0] + t.gradient * (1 - rule_.betas[0]));
    const Value v = second * rule_.betas[1] + t.gradient * t.gradient * (1 - rule_.betas[1]);
    if (stores) {
      store(t, moment(t, 0), first, m, 0);
      store(t, moment(t, 1), second, v, 1);
    }
    return step * m / (sqrt(v) * element(unbias_, t.place) + rule_.epsilon);
  }

  Value sgd(const Tensor& t, Value decay) const {
    const Value g = t.gradient + decay;
    if (moment(t, 0) == nullptr) return g;
    const Value first = load_moment(t, 0);
    const Value m = flush(first * rule_.betas[0] + g);
    store(t, moment(t, 0), first, m, 0);
    return rule_.nesterov ? g + rule_.betas[0] * m : m;
  }

  /// Returns what is stored, which is `old` if the step is skipped.
  Value store(const Tensor& t, const void* to, Value old, Value next, int stream) const {
    if (!streams_.empty()) {  // See Update::round.
      const Keys keys{element(streams_[stream].low, t.place), element(streams_[stream].high, t.place)};
      const Value x = keys.magnitude(reshape(iota(r_.program, {t.frame.size()}, 0, Type::u32), t.frame.shape));
      const Value noise = (x ^ x >> 16) & 0xFFFF;
      next = cast_bits((cast_bits(next, Type::u32) + noise) & 0xFFFF0000U, Type::f32);
    }
    next = choose(skipped_, old, next);
    r_.store(Array(to, master_), t.frame, next);
    return next;
  }

  Recorder& r_;
  Slots slots_;
  kernel::UpdateRule rule_;
  Type master_;
  Fields record_;
  Value skipped_, units_, decays_, first_correction_, unbias_;
  std::vector<Keys> streams_;  // For stochastic rounding.
};

template <class P>
void lower(Recorder& r, const kernel::Update<P>& k) {
  Updater(r, k, k.rule, k.record, type_of<typename P::master>())
      .update(type_of<typename P::compute>(), r.notes(k.slots));
}

template <class P>
void lower(Recorder& r, const kernel::ChangeSquares<P>& k) {
  r.notes(k.squares) = {Updater(r, k, k.rule, k.record, type_of<typename P::master>()).trust_ratios()};
}

inline void lower(Recorder& r, const kernel::ApplyTrust& k) { r.notes(k.slots) = r.notes(k.squares); }

}  // namespace halfstep::detail::xla
