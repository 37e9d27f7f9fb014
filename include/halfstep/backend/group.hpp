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

  // The kernels that only replicas need are the link's, so that no other program holds them.

  /// Converts gradients of float or double to the bfloat16 that travels, or back.
  virtual void convert(const Array& from, const Array& to) = 0;
  /// See kernel::RankMoments.
  virtual void convert_moments(const Array& moments, double count, double* sums, bool to_sums) = 0;

  virtual void progress() {}
  /// Work that is launched later sees the results.
  virtual void finish() = 0;

 protected:
  /// Calls run(from, to) with the typed pointers of `convert`'s arrays.
  template <class Run>
  static void with_types(const Array& from, const Array& to, const Run& run) {
    const auto with_wide = [&]<class Wide>(Wide /*type*/) {
      if (to.element_bytes == sizeof(bfloat16)) {
        run(static_cast<const Wide*>(from.data), static_cast<bfloat16*>(to.data));
      } else {
        run(static_cast<const bfloat16*>(from.data), static_cast<Wide*>(to.data));
      }
    };
    if (most(from.element_bytes, to.element_bytes) == sizeof(double)) return with_wide(double{});
    with_wide(float{});
  }
};

/// Sums over the ranks within a context's passes. Only programs with replicas compile what is behind it.
class AllReduce {
 public:
  virtual ~AllReduce() = default;
  virtual double total(double own) = 0;
  /// The same for floats or doubles on the device.
  virtual void sum_now(void* values, Index count, Index element_bytes) = 0;
  /// Turns the means and squared deviations of this rank's `own` values into those of `all` ranks' values.
  virtual void pool_moments(const Link::Array& moments, double own, double all) = 0;

  /// Whether this pass counts for nothing, and only keeps a rank without examples in step with the others.
  bool stand_in = false;
};

/// The rank that keeps a tensor's master weights and its optimizer's state, and there, where they are.
struct Shard {
  int owner;
  Index number;
  std::weak_ptr<Allocation> arrays[4] = {};  ///< The master, two moments and the average.
};

/// The processes of a job, and what their hosts say to each other.
class Group {
 public:
  virtual ~Group() = default;
  [[noreturn]] virtual void abort(int status) = 0;
  /// Makes every later exchange an error, and the process's end that of the job.
  virtual void give_up() = 0;
  virtual std::shared_ptr<AllReduce> all_reduce_for(Runtime& runtime) = 0;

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
  void together(const char* topic, const std::function<void()>& work);

  /// Runs `work` on the first rank, while the others give it the shards that it reads.
  void on_first(const std::function<void()>& work);

  std::shared_ptr<Shard> add_shard(int owner);

  /// All ranks read the same, or the first one does within `on_first`.
  void read_shard(const Shard& shard, int array, void* to, Index offset, Index bytes);

  /// Marks a wait that only the other ranks can end.
  struct Waiting {
    Group* group;
    explicit Waiting(Group* of) : group(of) {
      if (group == nullptr) return;
      ++group->waits;
      group->active = true;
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

  std::vector<std::string> exchange_bytes(const std::string& topic, std::string_view own);

  void read_bytes(const std::vector<Index>& request, void* to);

  std::string answer(const std::vector<Index>& request);

  std::vector<std::weak_ptr<Shard>> shards_;
  bool leading_ = false;
};

}  // namespace detail
}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/backend/group.ipp>
#endif
