#pragma once

#include <halfstep/backend/group.hpp>
#include <halfstep/backend/kernels/rank_moments.hpp>
#include <halfstep/backend/user_code.hpp>
#include <halfstep/numeric/precision.hpp>
#include <halfstep/replicas/mpi_calls.hpp>

#include <deque>

namespace halfstep::detail::mpi {

/// Collectives on host memory. Each rank sums one slice of an array, in the order of the ranks, and hands it to the
/// others. MPI's own all-reduce promises neither an order nor the same bits everywhere, and knows no bfloat16.
class HostLink final : public Link {
 public:
  explicit HostLink(const Group& group) : rank_(group.rank), ranks_(group.size) {}

  void start(std::span<const Array> arrays) override {
    for (const Array& array : arrays) {
      const Index most = piece_bytes / array.element_bytes;
      for (Index first = 0; first < array.count; first += most) {
        pieces_.push_back({{static_cast<char*>(array.data) + first * array.element_bytes,
                            least(most, array.count - first), array.element_bytes, array.source}});
      }
    }
    progress();
  }

  void convert(const Array& from, const Array& to) override {
    with_types(from, to, [&](const auto* in, auto* out) { convert_array(in, out, from.count); });
  }

  void convert_moments(const Array& moments, double count, double* sums, bool to_sums) override {
    kernel::with_rank_moments(moments.data, moments.count, moments.element_bytes, count, sums, to_sums,
                              [](const auto& body) {
                                for (Index task = 0; task < body.tasks(); ++task)
                                  body.template run<HostLane<HostLink>>(task);
                              });
  }

  /// Each stage takes the pieces in order, on a communicator of its own, since the ranks get on at different times.
  void progress() override {
    for (bool moved = true; moved;) {
      moved = false;
      for (; scattered_ < pieces_.size() && in_flight_ < most_in_flight; moved = true) scatter(pieces_[scattered_++]);
      for (; spread_ < scattered_ && is_done(pieces_[spread_].request); moved = true) spread(pieces_[spread_++]);
      for (; spread_ > 0 && is_done(pieces_.front().request); moved = true)
        pieces_.pop_front(), --spread_, --scattered_;
    }
  }

  void finish() override {
    while (!pieces_.empty()) progress();
  }

 private:
  static constexpr Index piece_bytes = Index{2} << 20, most_in_flight = Index{12} << 20;

  struct Piece {
    Array array;
    std::vector<int> sizes{}, starts{}, own_sizes{}, own_starts{};  ///< In bytes.
    std::vector<char> slices{};                                     ///< Every rank's values for this one's slice.
    MPI_Request request = MPI_REQUEST_NULL;
  };

  /// In blocks of a fixed size, which compilers vectorise at -O2.
  template <class From, class To>
  static void convert_array(const From* __restrict from, To* __restrict to, Index count) {
    constexpr Index block = 32;
    Index first = 0;
    for (; first + block <= count; first += block) {
      for (Index i = 0; i < block; ++i) to[first + i] = detail::convert<To>(from[first + i]);
    }
    for (; first < count; ++first) to[first] = detail::convert<To>(from[first]);
  }

  void scatter(Piece& piece) {
    const Array& array = piece.array;
    if (array.source >= 0) return;
    const auto start = [&](int rank) { return static_cast<int>(array.count * rank / ranks_ * array.element_bytes); };
    const int own = start(rank_ + 1) - start(rank_);
    for (int rank = 0; rank < ranks_; ++rank) {
      piece.starts.push_back(start(rank)), piece.sizes.push_back(start(rank + 1) - start(rank));
      piece.own_starts.push_back(rank * own), piece.own_sizes.push_back(own);
    }
    const Index bytes = Index{own} * ranks_;
    if (is_large(bytes) && !spare_.empty()) piece.slices = std::move(spare_.back()), spare_.pop_back();
    piece.slices.resize(most(bytes, std::ssize(piece.slices)));
    in_flight_ += std::ssize(piece.slices);
    check(MPI_Ialltoallv(array.data, piece.sizes.data(), piece.starts.data(), MPI_BYTE, piece.slices.data(),
                         piece.own_sizes.data(), piece.own_starts.data(), MPI_BYTE, scattering_, &piece.request),
          "send gradients");
  }

  void spread(Piece& piece) {
    const Array& array = piece.array;
    if (array.source >= 0) {
      const auto bytes = static_cast<int>(array.count * array.element_bytes);
      return check(MPI_Ibcast(array.data, bytes, MPI_BYTE, array.source, spreading_, &piece.request), "send weights");
    }
    add_up(piece.slices.data(), static_cast<char*>(array.data) + piece.starts[rank_], piece.sizes[rank_],
           array.element_bytes);
    in_flight_ -= std::ssize(piece.slices);
    if (is_large(std::ssize(piece.slices))) spare_.push_back(std::move(piece.slices));
    check(MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_BYTE, array.data, piece.sizes.data(), piece.starts.data(), MPI_BYTE,
                          spreading_, &piece.request),
          "send gradients");
  }

  /// Fresh pages would cost more than the sum.
  static bool is_large(Index bytes) { return bytes >= Index{64} << 10; }

  void add_up(const char* slices, char* out, Index bytes, Index element_bytes) const {
    const auto count = static_cast<int>(bytes / element_bytes);
    if (count == 0) return;
    if (element_bytes == sizeof(bfloat16)) {
      const auto* values = reinterpret_cast<const bfloat16*>(slices);
      for (Index i = 0; i < count; ++i) {
        float sum = 0;
        for (Index rank = 0; rank < ranks_; ++rank) sum += static_cast<float>(values[rank * count + i]);
        reinterpret_cast<bfloat16*>(out)[i] = bfloat16(sum);
      }
      return;
    }
    std::memcpy(out, slices, bytes);
    for (Index rank = 1; rank < ranks_; ++rank) {
      check(MPI_Reduce_local(slices + rank * bytes, out, count, element_bytes == sizeof(float) ? MPI_FLOAT : MPI_DOUBLE,
                             MPI_SUM),
            "add gradients");
    }
  }

  int rank_, ranks_;
  Communicator scattering_, spreading_;
  std::deque<Piece> pieces_;
  std::size_t scattered_ = 0, spread_ = 0;
  Index in_flight_ = 0;
  std::vector<std::vector<char>> spare_;
};

}  // namespace halfstep::detail::mpi
