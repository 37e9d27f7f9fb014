#pragma once

#include <halfstep/backend/devices.hpp>
#include <halfstep/backend/runtime.hpp>
#include <halfstep/cpu/instruction_set.hpp>
#include <halfstep/cpu/thread_pool.hpp>
#include <halfstep/host/limits.hpp>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace halfstep::detail::cpu {
inline namespace HALFSTEP_ISA {

/// The CPU as a device. Kernels run when they are launched; they are defined in cpu/kernels.hpp.
class Backend final : public Runtime {
 public:
  explicit Backend(const ContextOptions& settings)
      : Runtime(settings, 1),
        threads_(settings.threads > 0 ? settings.threads
                 : group() != nullptr ? group()->threads
                                      : available_threads()),
        pool_(settings.executor ? 1 : threads_) {
    const InstructionSet fastest = fastest_instruction_set();
    require(can_run(built_), "this program was built for ", name_of(built_), ", but this CPU has only ",
            name_of(fastest));
    require_one_instruction_set();
    if (built_ != InstructionSet::avx512_bf16 && built_ < fastest) {  // GCC 12 warns without the first test.
      log(message("This build uses ", name_of(built_), ", but the CPU has ", name_of(fastest),
                  ": link halfstep::native, or compile with -march=native, to run faster."));
    }
  }

  template <class Kernel>
  void run(const Kernel& kernel);

  /// A file that instantiates this is known, from start-up, to use this set.
  template <InstructionSet Set = InstructionSet::HALFSTEP_ISA>
  static void note_use() {
#ifndef HALFSTEP_SEVERAL_INSTRUCTION_SETS
    static_cast<void>(&is_linked<Set>);
#endif
  }

  int threads() const { return threads_; }

  /// Calls body(task, worker) for each task. Results must not depend on which worker takes which.
  template <class Body>
  void parallel_for(Index tasks, const Body& body) {
    if (shapes_only()) return;
    Job job{[](const void* closure, Index task, int worker) { (*static_cast<const Body*>(closure))(task, worker); },
            &body, tasks};
    if (tasks <= 1 || threads_ == 1) {
      job.work(0);
    } else if (options.executor) {
      options.executor(threads_, [&](int worker) { job.work(worker); });
    } else {
      pool_.run(job);
    }
  }

  void upload(void* to, const void* from, Index bytes) override { std::memcpy(to, from, bytes); }
  void copy(void* to, const void* from, Index bytes) override { std::memcpy(to, from, bytes); }
  void zero(void* to, Index bytes) override {
    parallel_for(ceil_div(bytes, huge_page), [&](Index task, int /*worker*/) {
      std::memset(static_cast<char*>(to) + task * huge_page, 0, least(huge_page, bytes - task * huge_page));
    });
  }
  void synchronize() override {}
  volatile Fault* fault() override { return &fault_; }
  MemoryAround memory_around() const override {
    // The growth is for code, stacks, the tape, results on the host, and pieces of files being written.
    return {std::max<Index>(0, resident_bytes() - arena_bytes()), (Index{24} << 20) + threads_ * (Index{128} << 10),
            free_host_memory()};
  }
  std::string description() const override {
    return message("cpu, ", name_of(built_), ", ", threads_, threads_ == 1 ? " thread" : " threads");
  }

 private:
  static constexpr Index huge_page = Index{2} << 20;
  static constexpr InstructionSet built_ = InstructionSet::HALFSTEP_ISA;

  static void require_one_instruction_set() {
    const unsigned sets = linked_instruction_sets;
    if (std::popcount(sets) < 2) return;
    fail("some files of this program were built for ", name_of(static_cast<InstructionSet>(std::countr_zero(sets))),
         " and some for ", name_of(static_cast<InstructionSet>(31 - std::countl_zero(sets))),
         ": give all the same flags, or see HALFSTEP_SEVERAL_INSTRUCTION_SETS in the manual");
  }

  void download(void* to, const void* from, Index bytes) override { std::memcpy(to, from, bytes); }

  std::shared_ptr<void> reserve(Index bytes) override {
    void* memory = nullptr;
    require(posix_memalign(&memory, bytes >= huge_page ? huge_page : 64, bytes) == 0, "out of memory: ", bytes >> 20,
            " MiB more were needed, with ", arena.use().reserved_bytes >> 20, " MiB in use");
#ifdef __linux__
    // Only advice: strided reads of a matrix miss the TLB far less on huge pages.
    if (bytes >= huge_page) madvise(memory, bytes / huge_page * huge_page, MADV_HUGEPAGE);
#endif
    return {memory, [](void* data) { std::free(data); }};
  }

  int threads_;
  ThreadPool pool_;
  Fault fault_ = Fault::none;
};

}  // namespace HALFSTEP_ISA
}  // namespace halfstep::detail::cpu

template <>
struct halfstep::detail::BackendFor<halfstep::Cpu> {
  using type = cpu::Backend;
};
