#pragma once

#include <support/device.hpp>

#include <sys/mman.h>
#include <unistd.h>

namespace halfstep::test {

/// Memory of D that the library did not allocate. It has the least alignment that is allowed, and a read past its end
/// faults: on the CPU at a guard page, and in the simulator at the end of the allocation.
template <class T>
class UserArray {
 public:
  /// On a GPU, it starts `shift` bytes into its allocation.
  explicit UserArray(const Values& values, [[maybe_unused]] std::size_t shift = 16) : size_(values.size()) {
    const std::size_t bytes = size_ * sizeof(T);
#ifdef HALFSTEP_WITH_CUDA
    whole_ = detail::cuda::device_memory(shift + bytes, "allocate");
#else
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE)), usable = (bytes / page + 1) * page;
    char* pages = static_cast<char*>(mmap(nullptr, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    REQUIRE(mprotect(pages, usable, PROT_READ | PROT_WRITE) == 0);
    whole_ = {pages, [=](void* all) { munmap(all, usable + page); }};
    shift = usable - bytes;
#endif
    data_ = reinterpret_cast<T*>(static_cast<char*>(whole_.get()) + shift);
    write(values);
  }

  T* data() const { return data_; }
  const std::shared_ptr<void>& owner() const { return whole_; }

  void write(const Values& values) const { copy(data_, detail::convert_all<T>(values).data(), size_); }
  Values read() const {
    std::vector<T> values(size_);
    copy(values.data(), data_, size_);
    return detail::convert_all<double>(values);
  }

  /// Between any two memories, after all that is queued.
  static void copy(T* to, const T* from, std::size_t count) {
#ifdef HALFSTEP_WITH_CUDA
    detail::cuda::check(cudaDeviceSynchronize(), "wait");
    detail::cuda::check(cudaMemcpy(to, from, count * sizeof(T), cudaMemcpyDefault), "copy");
    detail::cuda::check(cudaDeviceSynchronize(), "wait");
#else
    std::copy_n(from, count, to);
#endif
  }

 private:
  std::size_t size_;
  std::shared_ptr<void> whole_;
  T* data_;
};

/// A context on the caller's stream.
inline Context<D> guest_context() {
  ContextOptions options{.seed = 1, .separate_allocations = true};
#ifdef HALFSTEP_WITH_CUDA
  static const auto stream = detail::cuda::make_stream();
  options.stream = stream.get();
#endif
  return Context<D>(options);
}

}  // namespace halfstep::test
