#pragma once

#include <halfstep/numeric/bfloat16.hpp>
#include <halfstep/tensor/buffer.hpp>

#include <atomic>
#include <cstring>
#include <exception>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace halfstep {

struct ReplicaOptions {
  /// Each tensor's optimizer state and master weights are kept by one rank only.
  bool shard = false;
  /// Dense gradients travel as bfloat16, which halves the traffic and rounds them.
  bool bf16_gradients = false;
  /// BatchNorm takes its statistics from all ranks' examples. Every rank must then make the same passes.
  bool shared_batch_norm = true;
  /// The job ends when a rank keeps the others waiting for this long; 0 waits for ever.
  double timeout_seconds = 600;
  /// Gradients are sent as soon as this much of them is final.
  Index bucket_bytes = Index{24} << 20;
};

namespace detail {

class Runtime;
class Team;

/// Collectives on one context's memory. All ranks start the same ones in the same order, and get the same bits.
class Link {
 public:
  struct Array {
    void* data;
    Index count, element_bytes;  ///< Of bfloat16, float or double, if they are summed.
    int source = -1;             ///< The rank whose values all get. With none, they get the sum.
  };

  virtual ~Link() = default;
  /// After the work that has been launched so far. The arrays are not to be touched until `finish`.
  virtual void start(std::span<const Array> arrays) = 0;
  /// Convert gradients of float or double to the bfloat16 that travels, and back. They are the link's, so that only
  /// programs with replicas hold them.
  virtual void narrow(const Array& from, bfloat16* to) = 0;
  virtual void widen(const bfloat16* from, const Array& to) = 0;
  virtual void progress() {}
  /// Work that is launched later sees the results.
  virtual void finish() = 0;
};

/// The rank that keeps a tensor's master weights and its two moments, and there, where they are.
struct Shard {
  int owner;
  Index number;
  std::weak_ptr<Allocation> arrays[3] = {};
};

/// The processes of a job, and what their hosts say to each other.
class Group {
 public:
  virtual ~Group() = default;
  [[noreturn]] virtual void abort(int status) = 0;
  /// Makes every later exchange an error, and the process's end that of the job.
  virtual void give_up() = 0;
  virtual std::shared_ptr<Team> team_for(Runtime& runtime, bool gpu) = 0;

  /// Every rank's values. They must all name the same `topic`, which says what they are doing.
  template <class T>
  std::vector<std::vector<T>> exchange(const char* topic, const std::vector<T>& own) {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_same_v<T, bool>,
                  "halfstep: only plain values, such as numbers, can travel between ranks.");
    std::vector<std::vector<T>> all;
    for (const std::string& bytes :
         exchange_bytes(topic, {reinterpret_cast<const char*>(own.data()), own.size() * sizeof(T)})) {
      all.emplace_back(bytes.size() / sizeof(T));
      if (!bytes.empty()) std::memcpy(static_cast<void*>(all.back().data()), bytes.data(), bytes.size());
    }
    return all;
  }

  /// Runs `work` on all ranks. If it throws on any, it throws on all.
  [[gnu::cold]] void together(const char* topic, const std::function<void()>& work) {
    std::exception_ptr thrown;
    std::string text;
    try {
      work();
    } catch (const std::exception& error) {
      thrown = std::current_exception(), text = message("rank ", rank, ": ", error.what());
    }
    const std::vector<std::string> all = exchange_bytes(topic, text);
    if (thrown) std::rethrow_exception(thrown);
    for (const std::string& other : all) require(other.empty(), other);
  }

  /// Runs `work` on the first rank, while the others give it the shards that it reads.
  [[gnu::cold]] void on_first(const std::function<void()>& work) {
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

  std::shared_ptr<Shard> add_shard(int owner) {
    auto shard = std::make_shared<Shard>(Shard{owner, std::ssize(shards_)});
    shards_.push_back(shard);
    return shard;
  }

  /// All ranks read the same, or the first one does within `on_first`.
  template <class T>
  std::vector<T> read(const Shard& shard, int array, Index first, Index count) {
    std::vector<T> values(count);
    read_bytes({shard.number, array, first * Index{sizeof(T)}, count * Index{sizeof(T)}}, values.data());
    return values;
  }

  void read_shard(const Shard& shard, int array, void* to, Index offset, Index bytes) {
    read_bytes({shard.number, array, offset, bytes}, to);
  }

  /// Marks a wait that only the other ranks can end.
  struct Waiting {
    Group* group;
    explicit Waiting(Group* of) : group(of) {
      if (group != nullptr) ++group->waits, group->active = true;
    }
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;
    ~Waiting() {
      if (group != nullptr) --group->waits;
    }
  };

  int rank = 0, size = 1;
  int local_rank = 0, local_size = 1;  ///< Among those on this machine.
  int threads = 1;                     ///< Its share of the cores.
  ReplicaOptions options;
  std::function<std::unique_ptr<Link>(Runtime&)> gpu_link;
  /// For a watchdog: how many collectives this rank has begun, its waits, and whether it has lately
  /// begun a wait or launched a kernel.
  std::atomic<Index> begun = 0, waits = 0;
  std::atomic<bool> active = false;

 private:
  static constexpr const char* reading = "reading a sharded tensor";

  virtual std::vector<std::string> all_gather(const std::string& own) = 0;

  [[gnu::noinline]] std::vector<std::string> exchange_bytes(const std::string& topic, std::string_view own) {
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

  [[gnu::cold]] void read_bytes(const std::vector<Index>& request, void* to) {
    for (const std::vector<Index>& other : exchange(reading, request))
      require(other.empty() || other == request, "the ranks read different sharded tensors at once");
    const std::string bytes = answer(request);
    std::memcpy(to, bytes.data(), bytes.size());
  }

  [[gnu::cold]] std::string answer(const std::vector<Index>& request) {
    const std::shared_ptr<Shard> shard = shards_.at(request[0]).lock();
    const auto array = shard && shard->owner == rank ? shard->arrays[request[1]].lock() : nullptr;
    const auto own =
        array ? Buffer<char>(array, request[2] + request[3]).read(request[2], request[3]) : std::vector<char>{};
    for (std::string& bytes : exchange_bytes(reading, {own.data(), own.size()})) {
      if (std::ssize(bytes) == request[3]) return std::move(bytes);
    }
    fail("no rank has the sharded tensor that was asked for; all must keep the same models and optimizers");
  }

  std::vector<std::weak_ptr<Shard>> shards_;
  bool leading_ = false;
};

}  // namespace detail
}  // namespace halfstep
