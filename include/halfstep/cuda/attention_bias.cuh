#pragma once

#include <halfstep/cuda/attention.cuh>

// The terms that add a bias by distance to the scores of attention.cuh's kernels.
namespace halfstep::detail::cuda {

template <class E, class T, Owner own>
class BiasTerms {
  using A = Wide<T>;
  using Scores = A[E::rows][E::entries];
  static constexpr int diagonals = E::own_rows + tile_rows - 1;
  static_assert(diagonals <= block_threads && E::own_rows % kernel::queries_per_bias_part == 0);

 public:
  static constexpr bool has_mask = true;
  struct Arguments {
    A* gradient_parts;
  };

  __device__ BiasTerms(const Share<E, T>& share, const Arguments& arguments)
      : share_(share), parts_(arguments.gradient_parts), to_product_(1 / share.a.scale) {}

  __device__ void add_scores(int first, Scores& s) const {
    const kernel::Attention<T>& a = share_.a;
    each_score<E>([&](int r, int e) {
      const Index row = a.bias.row(share_.template distance<own>(E::row(r), first + E::column(e)));
      s[r][e] += convert<A>(a.bias.values[row * a.heads + share_.head]) * to_product_;
    });
  }

  /// A thread sums each of the tile's diagonals, so every sum has one writer and a fixed order.
  __device__ void add_gradients(int first, const Scores& ds) {
    if (!writes_gradient()) return;
    __shared__ A tile[E::own_rows][tile_rows + 1];
    __syncthreads();
    each_score<E>([&](int r, int e) { tile[E::row(r)][E::column(e)] = ds[r][e]; });
    __syncthreads();
    if (threadIdx.x >= diagonals) return;
    const int offset = static_cast<int>(threadIdx.x) - (E::own_rows - 1);
    A sum = 0;
#pragma unroll 1
    for (int column = 0; column < tile_rows; ++column) {
      const int row = column - offset;
      if (row >= 0 && row < E::own_rows) sum += tile[row][column];
    }
    sum *= to_product_;
    const int distance = share_.template distance<own>(0, first + offset);
    if (distance <= -share_.a.bias.reach) {
      far_behind_ += sum;
    } else if (distance >= share_.a.bias.reach) {
      far_ahead_ += sum;
    } else {
      gradient(distance) += sum;
    }
  }

  /// The two outermost rows of the bias serve many diagonals.
  __device__ void store_gradients(int r) const {
    if (r > 0 || !writes_gradient()) return;
    __shared__ A sums[block_warps][2];
    const A behind = Lanes<A>::sum(far_behind_);
    const A ahead = Lanes<A>::sum(far_ahead_);
    if (lane() == 0) {
      sums[warp()][0] = behind;
      sums[warp()][1] = ahead;
    }
    __syncthreads();
    if (threadIdx.x > 0) return;
    for (const auto& pair : sums) {
      gradient(-share_.a.bias.reach) += pair[0];
      gradient(share_.a.bias.reach) += pair[1];
    }
  }

 private:
  __device__ bool writes_gradient() const { return parts_ != nullptr && share_.feature == 0; }

  __device__ A& gradient(Index distance) const {
    const kernel::Attention<T>& a = share_.a;
    const Index part = share_.sequence * a.query_blocks() + share_.top / kernel::queries_per_bias_part;
    return parts_[(part * a.bias.rows() + a.bias.row(distance)) * a.heads + share_.head];
  }

  const Share<E, T>& share_;
  A* parts_;
  A to_product_;
  A far_behind_ = 0;
  A far_ahead_ = 0;
};

template <class T>
void start_biased_attention(Backend& backend, const kernel::Attention<T>& a) {
  with_engine_for_terms<T>(backend, a.head_size, [&]<class E>(E) {
    start(backend, {attention_blocks<E>(a, a.queries)}, attend<E, T, BiasTerms<E, T, Owner::queries>>, a, {});
  });
}

template <class T>
void start_biased_attention(Backend& backend, const kernel::AttentionBackward<T>& b) {
  const kernel::Attention<T>& a = b.forward;
  const Buffer<Wide<T>> dots(backend, a.queries.rows * a.heads, Purpose::workspace);
  with_engine_for_terms<T>(backend, a.head_size, [&]<class E>(E) {
    start(backend, {attention_blocks<E>(a, a.queries)}, queries_backward<E, T, BiasTerms<E, T, Owner::queries>>, b,
          dots.data(), {b.bias_gradient_parts});
    start(backend, {attention_blocks<E>(a, a.keys)}, keys_backward<E, T, BiasTerms<E, T, Owner::keys>>, b, dots.data(),
          {});
  });
}

template <class T>
void execute(Backend& backend, const kernel::Attention<T>& a) {
  if (a.bias.values) return start_biased_attention(backend, a);
  start_attention_in<T>(backend, a);
}

template <class T>
void execute(Backend& backend, const kernel::AttentionBackward<T>& b) {
  if (b.forward.bias.values) return start_biased_attention(backend, b);
  start_attention_in<T>(backend, b);
}

}  // namespace halfstep::detail::cuda
