#pragma once

#include <halfstep/backend/devices.hpp>
#include <halfstep/backend/kernels/arcface.hpp>
#include <halfstep/backend/kernels/attention.hpp>
#include <halfstep/backend/kernels/average.hpp>
#include <halfstep/backend/kernels/batch_norm.hpp>
#include <halfstep/backend/kernels/catch_up.hpp>
#include <halfstep/backend/kernels/channel_totals.hpp>
#include <halfstep/backend/kernels/column_sums.hpp>
#include <halfstep/backend/kernels/commit.hpp>
#include <halfstep/backend/kernels/depthwise.hpp>
#include <halfstep/backend/kernels/distribution_loss.hpp>
#include <halfstep/backend/kernels/elementwise.hpp>
#include <halfstep/backend/kernels/gated.hpp>
#include <halfstep/backend/kernels/gather.hpp>
#include <halfstep/backend/kernels/gemm.hpp>
#include <halfstep/backend/kernels/group_norm.hpp>
#include <halfstep/backend/kernels/layer_norm.hpp>
#include <halfstep/backend/kernels/loss.hpp>
#include <halfstep/backend/kernels/pixels.hpp>
#include <halfstep/backend/kernels/pointwise.hpp>
#include <halfstep/backend/kernels/rank_moments.hpp>
#include <halfstep/backend/kernels/reduce.hpp>
#include <halfstep/backend/kernels/relative_attention.hpp>
#include <halfstep/backend/kernels/rotary.hpp>
#include <halfstep/backend/kernels/row_measure.hpp>
#include <halfstep/backend/kernels/transfers.hpp>
#include <halfstep/backend/kernels/trust_ratio.hpp>

namespace halfstep {
namespace detail::kernel {

template <class... Kernels>
struct List {};

/// Every kernel that a device must provide for a policy.
template <class P, class T = typename P::compute, class A = typename P::accumulator>
using All =
    List<Gemm<T, T>, Gemm<T, A>, Attention<T>, AttentionBackward<T>, RelativeAttention<T>, RelativeAttentionBackward<T>,
         SplitQueries<T>, JoinQueryGradients<T>, SumTableParts<T>, Sinusoids<T>, ChannelStatistics<A>, BatchNorm<T>,
         ChannelAffine<T>, Pool<T>, Unpool<T>, TurnWeights<T, T>, TurnWeights<T, A>, TurnWeights<A, A>,
         Depthwise<T, false>, Depthwise<T, true>, LayerNorm<T>, LayerNormBackward<T>, Unary<T>, Binary<T, T>,
         Binary<T, A>, StridedCopy<T>, Dropout<T>, Softmax<T>, Gather<T>, Gather<A>, Scatter<T, T>, Scatter<T, A>,
         Sum<T, A>, Sum<A, A>, Sum<A, T>, Sum<double, double>, Extreme<T>, MeanPool<T>, Convert<T, T>, Convert<T, A>,
         Convert<A, T>, Convert<A, A>, Convert<T, float>, Convert<float, T>, CrossEntropy<T>, ElementLoss<T>, AddLoss,
         CheckNorm, Decide, GradientSquares<A>, Update<Stored<P>>, CatchUp<Stored<P>>, LogUpdate<A>,
         ChangeSquares<Stored<P>>, ApplyTrust, CheckStaged<A>, Commit<A>, LookUpPixels<T>, Gated<T>, Pointwise<T>,
         RowMeasure<T>, DistributionLoss<T>, GroupNorm<T>, Average<typename P::master>, Average<A>, Rotate<T>,
         ArcFace<T>>;

/// Those of the CPU alone.
template <class P, class T = typename P::compute, class A = typename P::accumulator>
using ForCpus = List<BlockMoments<T>, JoinMoments<A>, BlockGradients<T>, BatchNormBackward<T>, ChannelSums<T>, Blend<A>,
                     Patches<T>, DepthwiseWeights<T>>;

template <Products Backward>
using ForIntegers =
    List<IntegerGemm<Products::int16, bfloat16>, IntegerGemm<Backward, bfloat16>, IntegerGemm<Backward, float>>;

/// Those of a GPU alone.
template <class P, class T = typename P::compute, class A = typename P::accumulator>
using ForGpus =
    List<Transfers, MomentTotals<T>, GradientTotals<T>, InputGradient<T>, GatedNorm<T>,
         GroupTotals<ActivatedSums<T>, T>, GroupTotals<ChannelSums<T>, T>, DepthwiseTotals<T>, PaddedPatches<T>>;
template <class T>
using ForGpusThatSumInFloat = List<ColumnSums<T>, LayerNormBackwardWithSums<T>, FinishSums>;
using ForTf32 = List<InTf32<Attention<float>>, InTf32<AttentionBackward<float>>>;

/// For replicas on GPUs, whatever their policy.
using ForNccl = List<Convert<float, bfloat16>, Convert<bfloat16, float>, Convert<double, bfloat16>,
                     Convert<bfloat16, double>, RankMoments<float>, RankMoments<double>>;

template <class Backend, class... Kernels>
void instantiate(List<Kernels...> /*kernels*/) {
  (static_cast<void>(&Backend::template run<Kernels>), ...);
}

}  // namespace detail::kernel

/// `template struct halfstep::Kernels<P, D>;` compiles all of a policy's kernels into one .cpp or .cu file.
/// The other files then define HALFSTEP_SEPARATE_KERNELS, and for CUDA need no nvcc.
template <class P, class D = Cpu>
struct Kernels {
  static_assert(detail::is_gpu<D> || !P::tf32_products, "halfstep: only a GPU has tf32.");
  static_assert(!detail::is_gpu<D> || !detail::are_integers(P::products), "halfstep: only the CPU has int16 and int8.");
  static void instantiate() {
    namespace kernel = detail::kernel;
    using Backend = detail::BackendOf<D>;
    kernel::instantiate<Backend>(kernel::All<P>{});
    if constexpr (detail::is_gpu<D>) {
      kernel::instantiate<Backend>(kernel::ForGpus<P>{});
      kernel::instantiate<Backend>(kernel::ForNccl{});
      if constexpr (std::is_same_v<typename P::accumulator, float>)
        kernel::instantiate<Backend>(kernel::ForGpusThatSumInFloat<typename P::compute>{});
      if constexpr (P::tf32_products) kernel::instantiate<Backend>(kernel::ForTf32{});
    } else {
      kernel::instantiate<Backend>(kernel::ForCpus<P>{});
      if constexpr (detail::are_integers(P::products)) kernel::instantiate<Backend>(kernel::ForIntegers<P::products>{});
    }
  }
};

}  // namespace halfstep
