#pragma once

#include <halfstep/backend/kernels/catch_up.hpp>
#include <halfstep/xla/recorder.hpp>

// Tables are always dense here. But a checkpoint of another device may hold one whose rows have missed updates, and
// the host then brings them up to date, once, as a part of restoring it.
namespace halfstep::detail::xla {

template <class A>
struct OneLane {
  using V = A;
  static constexpr Index width = 1;

  template <class T>
  static A load(const T* from, Index /*left*/) {
    return convert<A>(*from);
  }
  template <class T>
  static void store(T* to, A value, Index /*left*/) {
    *to = convert<T>(value);
  }
  static A max(A value) { return value; }
  static std::uint32_t positions(std::uint32_t first) { return first; }
};

/// Host copies of a kernel's arrays, each up to the end of its allocation.
class HostCopies {
 public:
  explicit HostCopies(Recorder& r) : r_(r) {}

  template <class T>
  void borrow(T*& pointer) {
    if (pointer == nullptr) return;
    const Place place = r_.storage.locate(pointer);
    std::vector<std::byte>& copy = copies_[pointer];
    if (copy.empty()) copy = r_.on_host(reinterpret_cast<const std::byte*>(pointer), place.block.bytes - place.offset);
    pointer = reinterpret_cast<T*>(copy.data());
  }

  void give_back(void* pointer) {
    if (pointer != nullptr) r_.upload(pointer, copies_[pointer].data(), std::ssize(copies_[pointer]));
  }

 private:
  Recorder& r_;
  std::map<const void*, std::vector<std::byte>> copies_;
};

template <class P>
void lower(Recorder& r, const kernel::CatchUp<P>& k) {
  if (r.is_tracing() || k.count == 0) return;
  HostCopies copies(r);
  kernel::CatchUp<P> own = k;
  const auto borrow = [&](auto&... pointers) { (copies.borrow(pointers), ...); };
  borrow(own.log, own.logged, own.done, own.weights, own.first, own.second, own.ids, own.narrow, own.wide, own.record);
  for (Index task = 0; task < own.tasks(); ++task) own.template run<OneLane<typename P::accumulator>>(task);
  copies.give_back(k.narrow);
  copies.give_back(k.wide);
  if (!k.in_place) return;
  copies.give_back(k.first);
  copies.give_back(k.second);
}

template <class A>
void lower(Recorder& /*r*/, const kernel::LogUpdate<A>& /*k*/) {
  fail("embedding: xla updates whole tables, but this one was to be updated by rows");
}

}  // namespace halfstep::detail::xla
