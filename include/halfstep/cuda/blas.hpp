#pragma once

#include <halfstep/cuda/check.hpp>
#include <halfstep/numeric/config.hpp>

#include <cublasLt.h>

#include <bit>
#include <map>
#include <memory>
#include <tuple>

// cuBLASLt's descriptors and algorithms, which take longer to make than a product takes to run.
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

/// All of a kernel::Gemm that decides how it is done.
struct ProductShape {
  Index m, n, k, batch;
  bool a_transposed, b_transposed, has_bias;
  cudaDataType_t in, out;
  cublasComputeType_t arithmetic;

  auto key() const { return std::tie(m, n, k, batch, a_transposed, b_transposed, has_bias, in, out, arithmetic); }
  bool operator<(const ProductShape& other) const { return key() < other.key(); }

  /// Batches of text have any number of rows. With one algorithm for nearly equal numbers, few kernels are loaded and
  /// few graphs are made.
  ProductShape rounded() const {
    ProductShape result = *this;
    Index& rows = a_transposed ? result.k : result.m;
    if (rows > 256 && !(a_transposed && b_transposed))
      rows = round_up(rows, most(64, static_cast<Index>(std::bit_floor<std::uint64_t>(rows)) / 8));
    return result;
  }
};

/// Computes c' = b' a', since cuBLASLt's matrices are column-major.
struct ProductPlan {
  Owned<cublasLtMatmulDesc_t> product;
  Owned<cublasLtMatrixLayout_t> a, b, c;
  cublasLtMatmulAlgo_t algorithm{};
  std::size_t workspace_bytes = 0;

  explicit ProductPlan(const ProductShape& s)
      : product(create(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy, s.arithmetic,
                       s.in == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F)),
        a(layout(s.in, s.m, s.k, s.a_transposed, s.batch)),
        b(layout(s.in, s.k, s.n, s.b_transposed, s.batch)),
        c(layout(s.out, s.m, s.n, false, s.batch)) {
    describe(CUBLASLT_MATMUL_DESC_TRANSA, s.b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    describe(CUBLASLT_MATMUL_DESC_TRANSB, s.a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (s.has_bias) describe(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  }

  template <class Value>
  void describe(cublasLtMatmulDescAttributes_t attribute, Value value) const {
    set(cublasLtMatmulDescSetAttribute, product, attribute, value);
  }

 private:
  static Owned<cublasLtMatrixLayout_t> layout(cudaDataType_t type, Index rows, Index columns, bool transposed,
                                              Index batch) {
    if (transposed) std::swap(rows, columns);
    auto result =
        create(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, type, columns, rows, most(columns, 1));
    set(cublasLtMatrixLayoutSetAttribute, result, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch));
    if (batch > 1)
      set(cublasLtMatrixLayoutSetAttribute, result, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, rows * columns);
    return result;
  }
};

class Blas {
 public:
  cublasLtHandle_t handle() const { return handle_.get(); }

  /// It lasts until the next call. The algorithm follows from the shape alone.
  const ProductPlan& plan_for(const ProductShape& shape) {
    if (const auto known = plans_.find(shape); known != plans_.end()) return known->second;
    if (plans_.size() >= most_plans) plans_.clear();
    ProductPlan plan(shape);
    const ProductShape rounded = shape.rounded();
    if (rounded.key() == shape.key() || !adopt(plan_for(rounded).algorithm, plan)) choose(shape, plan);
    return plans_.emplace(shape, std::move(plan)).first->second;
  }

  /// Not from the arena, since a smaller batch may need more of it than the planned one.
  void* workspace(std::size_t bytes) {
    const bool small = bytes <= small_workspace_bytes;
    std::shared_ptr<void>& memory = workspaces_[small ? 0 : 1];
    if (!memory)
      memory = device_memory(small ? small_workspace_bytes : most_workspace_bytes, "allocate cuBLASLt's workspace");
    return memory.get();
  }

 private:
  static constexpr std::size_t small_workspace_bytes = 1 << 16, most_plans = 8192, most_workspace_bytes = 32 << 20;

  bool adopt(const cublasLtMatmulAlgo_t& algorithm, ProductPlan& plan) const {
    cublasLtMatmulHeuristicResult_t result{};
    const cublasStatus_t status = cublasLtMatmulAlgoCheck(handle(), plan.product.get(), plan.b.get(), plan.a.get(),
                                                          plan.c.get(), plan.c.get(), &algorithm, &result);
    plan.algorithm = algorithm, plan.workspace_bytes = result.workspaceSize;
    return status == CUBLAS_STATUS_SUCCESS && result.workspaceSize <= most_workspace_bytes;
  }

  void choose(const ProductShape& shape, ProductPlan& plan) const {
    const auto preference = create(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      set(cublasLtMatmulPreferenceSetAttribute, preference, attribute, value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{most_workspace_bytes});
    // Otherwise the parts of a long sum may be added in 16 bits.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto operand : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                               CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
      prefer(operand, std::uint32_t{16});
    cublasLtMatmulHeuristicResult_t choice{};
    int found = 0;
    check(cublasLtMatmulAlgoGetHeuristic(handle(), plan.product.get(), plan.b.get(), plan.a.get(), plan.c.get(),
                                         plan.c.get(), preference.get(), 1, &choice, &found),
          "choose an algorithm");
    require(found > 0, "cuBLASLt has no algorithm for a product of ", shape.m, " x ", shape.k, " x ", shape.n);
    plan.algorithm = choice.algo, plan.workspace_bytes = choice.workspaceSize;
  }

  Owned<cublasLtHandle_t> handle_ = create(cublasLtCreate, cublasLtDestroy);
  std::map<ProductShape, ProductPlan> plans_;
  std::shared_ptr<void> workspaces_[2];
};

}  // namespace halfstep::detail::cuda
