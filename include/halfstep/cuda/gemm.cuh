#pragma once

#include <halfstep/backend/kernels/gemm.hpp>
#include <halfstep/cuda/activation.cuh>
#include <halfstep/cuda/blas.hpp>

namespace halfstep::detail::cuda {

template <class T>
constexpr cudaDataType_t blas_type() {
  static_assert(is_16_bit_float<T> || std::is_floating_point_v<T>,
                "halfstep: cuBLASLt multiplies only half, bfloat16, float and double.");
  if (std::is_same_v<T, half>) return CUDA_R_16F;
  if (std::is_same_v<T, bfloat16>) return CUDA_R_16BF;
  return std::is_same_v<T, float> ? CUDA_R_32F : CUDA_R_64F;
}

/// Every operand starts at a multiple of 16 bytes.
template <class T, class Out>
void execute(Backend& backend, const kernel::Gemm<T, Out>& g) {
  if (g.m == 0 || g.n == 0 || g.batch == 0) return;
  if ((std::is_same_v<T, bfloat16> || g.tf32) && backend.capability() < 80) {
    fail(g.tf32 ? "tf32" : "bf16", " needs compute capability 8.0, but this is ", backend.description(), "; use fp16");
  }
  if (!backend.blas) backend.blas = std::make_shared<Blas>();
  Blas& blas = *static_cast<Blas*>(backend.blas.get());
  const cublasComputeType_t arithmetic = std::is_same_v<T, double> ? CUBLAS_COMPUTE_64F
                                         : g.tf32                  ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                   : CUBLAS_COMPUTE_32F;
  const ProductShape shape{
      g.m,       g.n, g.k, g.batch, g.a.transposed, g.b.transposed, g.bias != nullptr, blas_type<T>(), blas_type<Out>(),
      arithmetic};
  const ProductPlan& plan = blas.plan_for(shape);
  if (backend.shapes_only()) return;
  if (g.bias) plan.describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, g.bias);
  for (const std::uint64_t word : plan.algorithm.data) backend.note_kernel(word);
  const Wide<T> alpha = 1, beta = g.accumulate ? 1 : 0;
  check(cublasLtMatmul(blas.handle(), plan.product.get(), &alpha, g.b.data, plan.b.get(), g.a.data, plan.a.get(), &beta,
                       g.c, plan.c.get(), g.c, plan.c.get(), &plan.algorithm, blas.workspace(plan.workspace_bytes),
                       plan.workspace_bytes, backend.stream()),
        "multiply");
  // cuBLASLt's own GELU is the tanh form, which is not BERT's.
  if constexpr (std::is_same_v<T, Out>) {
    if (g.activated) execute(backend, kernel::Unary<T>{{g.m * g.n}, g.function, g.c, nullptr, g.activated});
  }
}

}  // namespace halfstep::detail::cuda
