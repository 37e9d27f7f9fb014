#pragma once

#include <halfstep/backend/group.hpp>

namespace halfstep::detail {

[[gnu::cold]] HALFSTEP_CORE_INLINE void Group::together(const char* topic, const std::function<void()>& work) {
  std::exception_ptr thrown;
  std::string text;
  try {
    work();
  } catch (const std::exception& error) {
    thrown = std::current_exception();
    text = message("rank ", rank, ": ", error.what());
  }
  const std::vector<std::string> all = exchange_bytes(topic, text);
  if (thrown) std::rethrow_exception(thrown);
  for (const std::string& other : all) require(other.empty(), other);
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void Group::on_first(const std::function<void()>& work) {
  if (leading_) return work();
  together("waiting for the first rank", [&] {
    for (std::vector<Index> request; rank != 0 && !(request = exchange(reading, std::vector<Index>{})[0]).empty();)
      answer(request);
    if (rank != 0) return;
    std::exception_ptr thrown;
    leading_ = true;
    try {
      work();
    } catch (...) {
      thrown = std::current_exception();
    }
    leading_ = false;
    exchange(reading, std::vector<Index>{});
    if (thrown) std::rethrow_exception(thrown);
  });
}

HALFSTEP_CORE_INLINE std::shared_ptr<Shard> Group::add_shard(int owner) {
  auto shard = std::make_shared<Shard>(Shard{owner, std::ssize(shards_)});
  shards_.push_back(shard);
  return shard;
}

HALFSTEP_CORE_INLINE void Group::read_shard(const Shard& shard, int array, void* to, Index offset, Index bytes) {
  read_bytes({shard.number, array, offset, bytes}, to);
}

[[gnu::noinline]] HALFSTEP_CORE_INLINE std::vector<std::string> Group::exchange_bytes(const std::string& topic,
                                                                                      std::string_view own) {
  ++begun;
  const Waiting waiting(this);
  std::vector<std::string> all = all_gather(topic + '\0' + std::string(own));
  for (int other = 0; other < size; ++other) {
    const std::string theirs = all[other].c_str();
    require(theirs == topic, "the ranks are out of step: rank ", rank, " is ", topic, ", but rank ", other, " is ",
            theirs);
    all[other].erase(0, topic.size() + 1);
  }
  return all;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void Group::read_bytes(const std::vector<Index>& request, void* to) {
  for (const std::vector<Index>& other : exchange(reading, request))
    require(other.empty() || other == request, "the ranks read different sharded tensors at once");
  const std::string bytes = answer(request);
  std::memcpy(to, bytes.data(), bytes.size());
}

[[gnu::cold]] HALFSTEP_CORE_INLINE std::string Group::answer(const std::vector<Index>& request) {
  const std::shared_ptr<Shard> shard = shards_.at(request[0]).lock();
  const auto array = shard && shard->owner == rank ? shard->arrays[request[1]].lock() : nullptr;
  const auto own =
      array ? Buffer<char>(array, request[2] + request[3]).read(request[2], request[3]) : std::vector<char>{};
  for (std::string& bytes : exchange_bytes(reading, {own.data(), own.size()})) {
    if (std::ssize(bytes) == request[3]) return std::move(bytes);
  }
  fail("no rank has the sharded tensor that was asked for; all must keep the same models and optimizers");
}

}  // namespace halfstep::detail
