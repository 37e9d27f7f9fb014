#pragma once

#include <halfstep/backend/runtime.hpp>

#include <functional>
#include <memory>
#include <vector>

namespace halfstep::detail {

/// A context's way to the other ranks. In a trace nothing travels, and every rank is taken to be like this one.
class Channel {
 public:
  Channel(Runtime& owner, std::function<std::unique_ptr<Link>(Runtime&)> connect)
      : runtime(owner), group(*owner.group()), connect_(std::move(connect)) {}

  template <class T>
  std::vector<std::vector<T>> exchange(const char* topic, const std::vector<T>& own) const {
    return runtime.shapes_only() ? std::vector(group.size, own) : group.exchange(topic, own);
  }

  /// The array is kept, and is sent by the next `start`.
  void add(const std::shared_ptr<Allocation>& array, Index count, Index element_bytes, int source = -1) {
    held_.push_back(array);
    add({array->data(), count, element_bytes, source});
  }
  void add(const Link::Array& array) {
    if (array.count > 0) unsent_.push_back(array);
  }

  /// For work on what arrives.
  void afterwards(std::function<void()> work) { afterwards_.push_back(std::move(work)); }

  void start() {
    const std::vector<Link::Array> arrays = std::exchange(unsent_, {});
    if (arrays.empty() || runtime.shapes_only()) return;
    ++group.begun;
    in_flight_ = true;
    link().start(arrays);
  }

  void convert(const Link::Array& from, const Link::Array& to) {
    if (!runtime.shapes_only()) link().convert(from, to);
  }

  void convert_moments(const Link::Array& moments, double count, double* sums, bool to_sums) {
    if (!runtime.shapes_only()) link().convert_moments(moments, count, sums, to_sums);
  }

  void progress() const {
    if (link_ && !runtime.shapes_only()) link_->progress();
  }

  void finish() {
    start();
    if (in_flight_ && !runtime.shapes_only()) {
      const Group::Waiting waiting(&group);
      link_->finish();
      in_flight_ = false;
    }
    for (const auto& work : std::exchange(afterwards_, {})) work();
    held_.clear();
  }

  /// What is on its way cannot be called back, so its memory stays, and the job cannot go on.
  void abandon() {
    unsent_.clear();
    afterwards_.clear();
    if (in_flight_) return group.give_up();
    held_.clear();
  }

  Runtime& runtime;
  Group& group;

 private:
  Link& link() {
    if (!link_) link_ = connect_(runtime);
    return *link_;
  }

  std::function<std::unique_ptr<Link>(Runtime&)> connect_;
  std::unique_ptr<Link> link_;
  bool in_flight_ = false;
  std::vector<Link::Array> unsent_;
  std::vector<std::shared_ptr<Allocation>> held_;
  std::vector<std::function<void()>> afterwards_;
};

}  // namespace halfstep::detail
