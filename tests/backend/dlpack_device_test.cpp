#include <halfstep/dlpack.hpp>
#include <support/user_array.hpp>

namespace halfstep::test::dlpack_cases {
namespace {

/// Another library's [2, 1, 3] floats, which start 16 bytes into its memory.
struct Foreign {
  UserArray<float> array{{0, 0, 0, 0, 1, 2, 3, 4, 5, 6}};
  std::int64_t shape[3] = {2, 1, 3}, strides[3] = {3, 99, 1};
  int deletions = 0;
  DLManagedTensor managed{
      {array.data(), {detail::is_gpu<D> ? kDLCUDA : kDLCPU, 0}, 3, {kDLFloat, 32, 1}, shape, strides, 16},
      this,
      [](DLManagedTensor* self) { ++static_cast<Foreign*>(self->manager_ctx)->deletions; }};
};

}  // namespace

TEST_CASE("from_dlpack copies nothing, and calls the deleter once, after the last use") {
  const Context<D> context = guest_context();
  Foreign foreign;
  auto x = context.input<Fp32>(from_dlpack<float>(context, &foreign.managed));
  CHECK(x.tensor().data() == foreign.array.data() + 4);
  CHECK(x.shape() == Shape{2, 1, 3});
  auto flat = reshape(x, {6});
  x = {};
  CHECK(foreign.deletions == 0);
  flat = flat * 2;
  CHECK(foreign.deletions == 1);
  CHECK(flat.to_vector<double>() == Values{2, 4, 6, 8, 10, 12});

  foreign.managed.dl_tensor.strides = nullptr, foreign.managed.deleter = nullptr;
  CHECK(from_dlpack<float>(context, &foreign.managed).to_vector<double>() == Values{1, 2, 3, 4, 5, 6});
}

TEST_CASE("from_dlpack names what is wrong, and then leaves the tensor to the caller") {
  const Context<D> context = guest_context();
  Foreign foreign;
  const auto import = [&](void (*change)(DLTensor&)) {
    DLManagedTensor managed = foreign.managed;
    change(managed.dl_tensor);
    from_dlpack<float>(context, &managed);
  };
  static std::int64_t transposed[] = {1, 1, 2}, negative[] = {2, -1, 3};
  CHECK_ERROR(from_dlpack<half>(context, &foreign.managed), "from_dlpack: needs float16, but got float32");
  CHECK_ERROR(from_dlpack<float>(context, nullptr), "null");
  CHECK_ERROR(import([](DLTensor& t) { t.dtype.lanes = 4; }), "got float32x4");
  CHECK_ERROR(import([](DLTensor& t) { t.device = {kDLCUDA, 3}; }), "needs c", "got cuda:3");
  CHECK_ERROR(import([](DLTensor& t) { t.device = {kDLROCM, 0}; }), "device type 10");
  CHECK_ERROR(import([](DLTensor& t) { t.strides = transposed; }), "strides [3, 3, 1], but got [1, 1, 2]");
  CHECK_ERROR(import([](DLTensor& t) { t.shape = negative; }), "got -1");
  CHECK_ERROR(import([](DLTensor& t) { t.ndim = 7; }), "6 axes, but got 7");
  CHECK_ERROR(import([](DLTensor& t) { t.data = nullptr; }), "from_dlpack:", "null");
  CHECK_ERROR(import([](DLTensor& t) { t.byte_offset = 2; }), "from_dlpack:", "multiple of");
  CHECK(foreign.deletions == 0);
}

TEST_CASE("to_dlpack lends finished values, which outlive their tensor and context") {
  DLManagedTensor* managed = nullptr;
  {
    const Context<D> context = make_context();
    const auto y = context.input<Bf16>({1, 2, 3, 4, 5, 6}, {2, 3}) * 2;
    managed = to_dlpack(y.tensor());
    CHECK(managed->dl_tensor.data == y.tensor().data());
  }
  const DLTensor& lent = managed->dl_tensor;
  CHECK(std::vector<int>{lent.dtype.code, lent.dtype.bits, lent.dtype.lanes} == std::vector<int>{kDLBfloat, 16, 1});
  CHECK(lent.device.device_type == (detail::is_gpu<D> ? kDLCUDA : kDLCPU));
  CHECK(std::vector<Index>{lent.ndim, lent.shape[0], lent.shape[1], lent.strides[0], lent.strides[1]} ==
        std::vector<Index>{2, 2, 3, 3, 1});
  // This context has another stream.
  CHECK(from_dlpack<bfloat16>(guest_context(), managed).to_vector<double>() == Values{2, 4, 6, 8, 10, 12});
}

TEST_CASE("the versioned struct is lent read-only, and one of another major version is left to the caller") {
  // As in dlpack.h of release 1, on a 64-bit machine.
  static_assert(offsetof(DLManagedTensorVersioned, deleter) == 16 &&
                offsetof(DLManagedTensorVersioned, dl_tensor) == 32);
  const Context<D> context = make_context();
  DLManagedTensorVersioned* managed = to_dlpack_versioned(context.tensor<float>(Values{1, 2}, {2}));
  CHECK(managed->version.major == 1);
  CHECK(managed->flags == 1);
  managed->version = {.major = 2, .minor = 5};
  CHECK_ERROR(from_dlpack<float>(context, managed), "needs DLPack 1.x, but got 2.5");
  managed->version.major = 1;
  CHECK_ERROR(from_dlpack<half>(context, managed), "needs float16, but got float32");
  CHECK(context.memory().bytes == 8);
  CHECK(from_dlpack<float>(context, managed).to_vector<double>() == Values{1, 2});
  CHECK(context.memory().bytes == 0);
}

TEST_CASE("integers cross DLPack with their width and sign") {
  const Context<D> context = make_context();
  const std::vector<std::int64_t> labels{3, -100};
  DLManagedTensor* managed = to_dlpack(context.tensor<std::int64_t>(labels, {2}));
  CHECK_ERROR(from_dlpack<std::uint8_t>(context, managed), "needs uint8, but got int64");
  CHECK(from_dlpack<std::int64_t>(context, managed).to_vector() == labels);
}

TEST_CASE("to_dlpack's deleter gives the memory back, and tensors without values are refused") {
  const Context<D> context = make_context();
  DLManagedTensor* managed = to_dlpack(context.tensor<float>(Values{1}, {}));
  CHECK(context.memory().bytes == 4);
  managed->deleter(managed);
  CHECK(context.memory().bytes == 0);
  CHECK_ERROR(to_dlpack(Tensor<float, D>()), "before it was given a value");
  CHECK_ERROR(to_dlpack(Context<D>({.dry_run = true}).tensor<float>(Values{1}, {1})), "to_dlpack", "dry run");
}

}  // namespace halfstep::test::dlpack_cases
