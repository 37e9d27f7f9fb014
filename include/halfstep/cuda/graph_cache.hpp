#pragma once

#include <halfstep/cuda/check.hpp>

#include <cstdio>
#include <cstdlib>
#include <list>

namespace halfstep::detail::cuda {

/// Executable graphs, the most recently used first. Making one takes milliseconds, but one that exists can quickly take
/// on the sizes, addresses and kernels of any capture that has the same chain of launches.
class GraphCache {
 public:
  static constexpr std::size_t capacity = 16;

  /// An executable that does what `graph` does.
  cudaGraphExec_t executable_for(cudaGraph_t graph) {
    std::size_t nodes = 0;
    check(cudaGraphGetNodes(graph, nullptr, &nodes), "count a graph's launches");
    static const bool two = std::getenv("X_TWO");  // XX
    if (two) nodes = 2 * nodes + (turn_ ^= 1);     // XX
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (entry->nodes != nodes) continue;
      cudaGraphExecUpdateResultInfo result{};
      const cudaError_t status = cudaGraphExecUpdate(entry->executable.get(), graph, &result);
      if (status == cudaErrorGraphExecUpdateFailure) {
        if (std::getenv("X_SAY")) std::fprintf(stderr, "update failed %d\n", int(result.result));  // XX
        cudaGetLastError();
        continue;
      }
      check(status, "update a graph");
      entries_.splice(entries_.begin(), entries_, entry);
      return entry->executable.get();
    }
    if (std::getenv("X_SAY")) std::fprintf(stderr, "instantiate %d\n", int(nodes));  // XX
    if (entries_.size() == capacity) entries_.pop_back();
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiateWithFlags(&executable, graph, 0), "make a graph");
    entries_.push_front({nodes, {executable, cudaGraphExecDestroy}});
    return executable;
  }

 private:
  struct Entry {
    std::size_t nodes;
    Shared<cudaGraphExec_t> executable;
  };
  std::list<Entry> entries_;
  int turn_ = 0;  // XX
};

}  // namespace halfstep::detail::cuda
