#pragma once

#include <halfstep/backend/group.hpp>
#include <halfstep/tensor/tensor.hpp>

namespace halfstep {

/// The processes that train one model together; see <halfstep/mpi.hpp>. By default there is only this one. All ranks
/// must call `gather`, `any` and `on_first` alike.
class Replicas {
 public:
  struct Share {
    Index first, count;
  };

  Replicas() = default;

  int rank() const { return state_ ? state_->rank : 0; }
  int size() const { return state_ ? state_->size : 1; }

  /// This rank's run of `count` items. The runs follow each other by rank, and the first ranks have any extra ones.
  Share share(Index count) const {
    const Index each = count / size(), extra = count % size();
    return {rank() * each + detail::least(rank(), extra), each + (rank() < extra ? 1 : 0)};
  }

  /// The vectors that `make()` returns on each rank, end to end by rank. If it throws on one, it throws on all.
  template <class Make>
  std::invoke_result_t<Make> gather(const Make& make) const {
    if (!state_) return make();
    std::invoke_result_t<Make> own, all;
    state_->together("gathering results", [&] { own = make(); });
    for (const auto& part : state_->exchange("gathering results", own)) all.insert(all.end(), part.begin(), part.end());
    return all;
  }

  /// Whether it is true on any rank: for a decision that all must share.
  bool any(bool own) const;

  /// For writing files: only the first rank runs `work`, which may read sharded weights. If it throws, all ranks do.
  void on_first(const std::function<void()>& work) const;

  /// Ends all ranks at once, for an error that only this one may know of.
  [[noreturn]] void abort(int status) const;

 private:
  friend detail::Access;
  explicit Replicas(std::shared_ptr<detail::Group> group) : state_(std::move(group)) {}

  std::shared_ptr<detail::Group> state_;
};

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/backend/replicas.ipp>
#endif
