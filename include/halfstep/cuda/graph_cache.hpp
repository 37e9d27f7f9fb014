#pragma once

#include <halfstep/cuda/check.hpp>
#include <halfstep/numeric/random.hpp>

#include <cstdint>
#include <list>
#include <utility>
#include <vector>

namespace halfstep::detail::cuda {

/// An update leaves each kernel with the cluster shape that it had, and the kernel then computes wrongly without an
/// error. A library such as cuBLAS chooses that shape from the sizes, so it is part of what tells graphs apart.
inline RandomKey with_cluster_shapes(RandomKey key, cudaGraph_t graph) {
  std::size_t count = 0;
  check(cudaGraphGetNodes(graph, nullptr, &count), "count a graph's nodes");
  std::vector<cudaGraphNode_t> nodes(count);
  if (count > 0) check(cudaGraphGetNodes(graph, nodes.data(), &count), "list a graph's nodes");
  for (cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type{};
    check(cudaGraphNodeGetType(node, &type), "read a graph's node");
    if (type != cudaGraphNodeTypeKernel) continue;
    const auto shape = driver().cluster_shape(node);
    key = key.fork(shape.x).fork(shape.y).fork(shape.z);
  }
  return key;
}

/// Executable graphs, the most recently used first. Making one takes milliseconds, but one that exists can quickly take
/// on the sizes and addresses of another capture.
class GraphCache {
 public:
  static constexpr std::size_t capacity = 32;

  /// An executable that does what `graph` does. `key` is a hash of its kernels and their cluster shapes.
  cudaGraphExec_t executable_for(cudaGraph_t graph, std::uint64_t key) {
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (entry->key != key) continue;
      if (!entry->idle) {
        entry->idle = instantiate(graph);
      } else if (!update(entry->idle.get(), graph)) {
        continue;
      }
      std::swap(entry->idle, entry->launched);
      entries_.splice(entries_.begin(), entries_, entry);
      return entry->launched.get();
    }
    if (entries_.size() == capacity) entries_.pop_back();
    entries_.push_front({.key = key, .launched = instantiate(graph)});
    return entries_.front().launched.get();
  }

 private:
  /// Updating an executable may wait until its last launch has ended, so two take turns.
  struct Entry {
    std::uint64_t key;
    Shared<cudaGraphExec_t> launched, idle{};
  };

  static Shared<cudaGraphExec_t> instantiate(cudaGraph_t graph) {
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiateWithFlags(&executable, graph, 0), "make a graph");
    return {executable, cudaGraphExecDestroy};
  }

  /// False if the graph has other nodes or edges.
  static bool update(cudaGraphExec_t executable, cudaGraph_t graph) {
    cudaGraphExecUpdateResultInfo result{};
    const cudaError_t status = cudaGraphExecUpdate(executable, graph, &result);
    if (status == cudaErrorGraphExecUpdateFailure) {
      cudaGetLastError();
      return false;
    }
    check(status, "update a graph");
    return true;
  }

  std::list<Entry> entries_;
};

}  // namespace halfstep::detail::cuda
