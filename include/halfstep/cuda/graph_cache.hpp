#pragma once

#include <halfstep/cuda/check.hpp>

#include <cstdint>
#include <list>

namespace halfstep::detail::cuda {

/// Executable graphs, the most recently used first. Making one takes milliseconds, but one that exists can quickly take
/// on the sizes and addresses of another capture.
class GraphCache {
 public:
  static constexpr std::size_t capacity = 32;

  /// An executable that does what `graph` does. `chain` is a hash of its kernels. CUDA would also let those change,
  /// but some drivers then keep the old kernel's cluster shape.
  cudaGraphExec_t executable_for(cudaGraph_t graph, std::uint64_t chain) {
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (entry->chain != chain) continue;
      cudaGraphExecUpdateResultInfo result{};
      const cudaError_t status = cudaGraphExecUpdate(entry->executable.get(), graph, &result);
      if (status == cudaErrorGraphExecUpdateFailure) {
        cudaGetLastError();
        continue;
      }
      check(status, "update a graph");
      entries_.splice(entries_.begin(), entries_, entry);
      return entry->executable.get();
    }
    if (entries_.size() == capacity) entries_.pop_back();
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiateWithFlags(&executable, graph, 0), "make a graph");
    entries_.push_front({chain, {executable, cudaGraphExecDestroy}});
    return executable;
  }

 private:
  struct Entry {
    std::uint64_t chain;
    Shared<cudaGraphExec_t> executable;
  };
  std::list<Entry> entries_;
};

}  // namespace halfstep::detail::cuda
