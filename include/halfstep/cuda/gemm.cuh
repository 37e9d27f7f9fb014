#pragma once

#include <halfstep/backend/kernels/gemm.hpp>
#include <halfstep/cuda/lanes.cuh>

#include <cublasLt.h>

#include <algorithm>
#include <memory>

namespace halfstep::detail::cuda {

inline void check(cublasStatus_t status, const char* action) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt: cannot ", action, ": ", cublasLtGetStatusString(status));
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

template <class Handle, class... Parameters>
Owned<Handle> create(cublasStatus_t (*make)(Handle*, Parameters...), cublasStatus_t (*destroy)(Handle),
                     std::type_identity_t<Parameters>... arguments) {
  Handle handle = nullptr;
  check(make(&handle, arguments...), "create a descriptor");
  return {handle, destroy};
}

template <class Handle, class Attribute, class Value>
void set(cublasStatus_t (*setter)(Handle, Attribute, const void*, std::size_t), const Owned<Handle>& owner,
         Attribute attribute, Value value) {
  check(setter(owner.get(), attribute, &value, sizeof value), "describe a product");
}

template <class T>
constexpr cudaDataType_t blas_type() {
  static_assert(std::is_same_v<T, half> || std::is_same_v<T, bfloat16> || std::is_floating_point_v<T>,
                "halfstep: cuBLASLt multiplies only half, bfloat16, float and double.");
  if (std::is_same_v<T, half>) return CUDA_R_16F;
  if (std::is_same_v<T, bfloat16>) return CUDA_R_16BF;
  return std::is_same_v<T, float> ? CUDA_R_32F : CUDA_R_64F;
}

/// Row-major [rows, columns], which column-major cuBLASLt sees as its transpose.
template <class T>
Owned<cublasLtMatrixLayout_t> layout(Index rows, Index columns, bool transposed, Index batch) {
  if (transposed) std::swap(rows, columns);
  auto result = create(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, blas_type<T>(), columns, rows,
                       std::max<Index>(columns, 1));
  set(cublasLtMatrixLayoutSetAttribute, result, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch));
  if (batch > 1)
    set(cublasLtMatrixLayoutSetAttribute, result, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, rows * columns);
  return result;
}

template <class T, class Out>
Owned<cublasLtMatmulDesc_t> describe(const kernel::Gemm<T, Out>& g) {
  // 32F, never TF32: fp32 is the reference for the other policies.
  auto product = create(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy,
                        std::is_same_v<T, double> ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, blas_type<Wide<T>>());
  set(cublasLtMatmulDescSetAttribute, product, CUBLASLT_MATMUL_DESC_TRANSA, g.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(cublasLtMatmulDescSetAttribute, product, CUBLASLT_MATMUL_DESC_TRANSB, g.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (g.bias) {
    set(cublasLtMatmulDescSetAttribute, product, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(cublasLtMatmulDescSetAttribute, product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, g.bias);
  }
  return product;
}

/// Computes c' = b' a'. Every operand starts at a multiple of 256 bytes, as cuBLASLt assumes.
template <class T, class Out>
void execute(Backend& backend, const kernel::Gemm<T, Out>& g) {
  if (g.m == 0 || g.n == 0 || g.batch == 0) return;
  require(!std::is_same_v<T, bfloat16> || backend.capability() >= 80, "bf16 needs compute capability 8.0, but this is ",
          backend.description(), "; use fp16");
  if (!backend.blas) backend.blas = create(cublasLtCreate, cublasLtDestroy);
  const auto handle = static_cast<cublasLtHandle_t>(backend.blas.get());
  const auto product = describe(g);
  const auto a = layout<T>(g.m, g.k, g.a.transposed, g.batch), b = layout<T>(g.k, g.n, g.b.transposed, g.batch);
  const auto c = layout<Out>(g.m, g.n, false, g.batch);

  const auto preference = create(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
  set(cublasLtMatmulPreferenceSetAttribute, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
      std::uint64_t{32} << 20);
  // Otherwise the parts of a long sum may be added in 16 bits.
  set(cublasLtMatmulPreferenceSetAttribute, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  cublasLtMatmulHeuristicResult_t choice{};
  int found = 0;
  check(cublasLtMatmulAlgoGetHeuristic(handle, product.get(), b.get(), a.get(), c.get(), c.get(), preference.get(), 1,
                                       &choice, &found),
        "choose an algorithm");
  require(found > 0, "cuBLASLt has no algorithm for a ", NumberTraits<T>::name, " product of ", g.m, " x ", g.k, " x ",
          g.n);

  const Buffer<std::byte> workspace(backend, static_cast<Index>(choice.workspaceSize), Purpose::workspace);
  if (backend.shapes_only()) return;
  const Wide<T> alpha = 1, beta = g.accumulate ? 1 : 0;
  check(cublasLtMatmul(handle, product.get(), &alpha, g.b.data, b.get(), g.a.data, a.get(), &beta, g.c, c.get(), g.c,
                       c.get(), &choice.algo, workspace.data(), choice.workspaceSize, backend.stream()),
        "multiply");
  // cuBLASLt's own GELU is the tanh form, which is not BERT's.
  if constexpr (std::is_same_v<T, Out>) {
    if (g.activated) execute(backend, kernel::Unary<T>{{g.m * g.n}, g.function, g.c, nullptr, g.activated});
  }
}

}  // namespace halfstep::detail::cuda
