#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdlib>
#include <iostream>

#ifdef HALFSTEP_WITH_CUDA
#include <cuda_runtime_api.h>
#include <support/uploads.hpp>
#endif

namespace {

/// doctest only counts the cases that it skips.
struct SkipListener : doctest::IReporter {
  explicit SkipListener(const doctest::ContextOptions& /*options*/) {}
  void test_case_skipped(const doctest::TestCaseData& test) override {
    if (test.m_skip) std::cout << "SKIPPED (its data, model or device is absent): " << test.m_name << '\n';
  }
  void report_query(const doctest::QueryData& /*query*/) override {}
  void test_run_start() override {}
  void test_run_end(const doctest::TestRunStats& /*stats*/) override {}
  void test_case_start(const doctest::TestCaseData& /*test*/) override {}
  void test_case_reenter(const doctest::TestCaseData& /*test*/) override {}
  void test_case_end(const doctest::CurrentTestCaseStats& /*stats*/) override {}
  void test_case_exception(const doctest::TestCaseException& /*exception*/) override {}
  void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData& /*assertion*/) override {}
  void log_message(const doctest::MessageData& /*message*/) override {}
};

}  // namespace

REGISTER_LISTENER("skips", 1, SkipListener);

#ifdef HALFSTEP_WITH_CUDA
// The linker sends every call of cudaMemcpyAsync here, and gives the runtime's function the first of these names.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" decltype(cudaMemcpyAsync) __real_cudaMemcpyAsync;

extern "C" cudaError_t __wrap_cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                                              cudaStream_t stream) {
  if (cudaPointerAttributes source{}; kind == cudaMemcpyHostToDevice && bytes > 0) {
    const bool pinned = cudaPointerGetAttributes(&source, from) == cudaSuccess && source.type == cudaMemoryTypeHost;
    ++(pinned ? halfstep::test::uploads.pinned : halfstep::test::uploads.pageable);
  }
  return __real_cudaMemcpyAsync(to, from, bytes, kind, stream);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
#endif

int main(int argc, char** argv) {
  doctest::Context context(argc, argv);
#ifdef HALFSTEP_WITH_CUDA
  if (int count = 0; cudaGetDeviceCount(&count) != cudaSuccess || count == 0) {
    std::cout << "SKIPPED: there is no GPU, and HALFSTEP_TEST_LAUNCHER names no simulator\n";
    return 77;
  }
  if (int major = 0; cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0) == cudaSuccess && major < 8) {
    std::cout << "SKIPPED: the cases in bf16 and tf32, which this GPU lacks\n";
    context.addFilter("test-case-exclude", "*Bf16*");
    context.addFilter("test-suite-exclude", "bf16");
  }
#endif
#ifdef HALFSTEP_WITH_XLA
  if (!std::getenv("PJRT_LIBRARY_PATH")) {
    std::cout << "SKIPPED: PJRT_LIBRARY_PATH names no plugin\n";
    return 77;
  }
#endif
  return context.run();
}
