#pragma once

// Tensors to and from other libraries, without a copy. It needs DLPack's header, 0.6 or later.
#include <dlpack/dlpack.h>
#include <halfstep/halfstep.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>

HALFSTEP_BEGIN_LIBRARY
namespace halfstep {
namespace detail {

template <class T>
constexpr DLDataType dlpack_type() {
  constexpr bool ieee = std::is_same_v<T, half> || std::is_same_v<T, float> || std::is_same_v<T, double>;
  static_assert(ieee || std::is_same_v<T, bfloat16> || (std::is_integral_v<T> && !std::is_same_v<T, bool>),
                "halfstep: DLPack carries half, bfloat16, float, double and integers.");
  constexpr DLDataTypeCode code = ieee                          ? kDLFloat
                                  : std::is_same_v<T, bfloat16> ? kDLBfloat
                                  : std::is_signed_v<T>         ? kDLInt
                                                                : kDLUInt;
  return {code, 8 * sizeof(T), 1};
}

inline std::string dlpack_name(DLDataType type) {
  const std::string kind = type.code == kDLFloat    ? "float"
                           : type.code == kDLBfloat ? "bfloat"
                           : type.code == kDLInt    ? "int"
                           : type.code == kDLUInt   ? "uint"
                                                    : message("type ", int{type.code}, " of width ");
  return message(kind, int{type.bits}, type.lanes == 1 ? "" : message("x", type.lanes));
}

inline std::string dlpack_name(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return "cpu";
  if (device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged) return message("cuda:", device.device_id);
  return message("the device type ", static_cast<int>(device.device_type));
}

template <class D>
DLDevice dlpack_device(const Runtime& runtime) {
  return is_gpu<D> ? DLDevice{kDLCUDA, runtime.options.device_index} : DLDevice{kDLCPU, 0};
}

using Extents = std::array<std::int64_t, Shape::max_rank>;

inline Extents row_major_strides(const Shape& shape) {
  Extents strides{};
  for (int axis = 0; axis < shape.rank(); ++axis) strides[axis] = shape.elements(axis + 1, shape.rank());
  return strides;
}

inline std::string list_of(const std::int64_t* values, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += message(i == 0 ? "" : ", ", values[i]);
  return "[" + text + "]";
}

inline Shape contiguous_shape(const DLTensor& tensor) {
  require(tensor.ndim >= 0 && tensor.ndim <= Shape::max_rank, "from_dlpack: needs at most ", Shape::max_rank,
          " axes, but got ", tensor.ndim);
  require(tensor.ndim == 0 || tensor.shape != nullptr, "from_dlpack: needs a shape, but got a null pointer");
  Shape shape;
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    require(tensor.shape[axis] >= 0, "from_dlpack: needs sizes of 0 or more, but got ", tensor.shape[axis]);
    shape.push_back(tensor.shape[axis]);
  }
  if (tensor.strides == nullptr || shape.elements() == 0) return shape;
  const Extents strides = row_major_strides(shape);
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    if (shape[axis] == 1 || tensor.strides[axis] == strides[axis]) continue;  // A stride that is never taken is free.
    fail("from_dlpack: the shape ", shape, " needs the strides ", list_of(strides.data(), tensor.ndim), ", but got ",
         list_of(tensor.strides, tensor.ndim), "; make the tensor contiguous");
  }
  return shape;
}

struct ExportedTensor {
  std::shared_ptr<Allocation> values;
  Extents sizes{}, strides{};
  DLManagedTensor managed{};
};

}  // namespace detail

/// A view of another library's contiguous tensor of T. It calls the deleter once nothing uses the values any more.
/// If it throws, the tensor is still the caller's.
template <class T, class D>
Tensor<detail::Canonical<T>, D> from_dlpack(const Context<D>& context, DLManagedTensor* managed) {
  using namespace detail;
  using Element = Canonical<T>;
  require(managed != nullptr, "from_dlpack: needs a tensor, but got a null pointer");
  Runtime& runtime = runtime_of(context);
  const DLTensor& tensor = managed->dl_tensor;
  const auto require_same = [](const auto& needed, const auto& got) {
    const std::string own = dlpack_name(needed), theirs = dlpack_name(got);
    require(own == theirs, "from_dlpack: needs ", own, ", but got ", theirs);
  };
  require_same(dlpack_type<Element>(), tensor.dtype);
  // Managed memory belongs to no one GPU.
  if (!is_gpu<D> || tensor.device.device_type != kDLCUDAManaged) require_same(dlpack_device<D>(runtime), tensor.device);
  const Shape shape = contiguous_shape(tensor);
  const void* const start = tensor.data ? static_cast<const char*>(tensor.data) + tensor.byte_offset : nullptr;
  const auto* data = static_cast<const Element*>(start);
  check_user_array<D>(runtime, "from_dlpack:", data, shape.elements(), tensor_alignment<Element, D>);
  const auto release = [](DLManagedTensor* self) {
    if (self->deleter) self->deleter(self);
  };
  return {borrow(runtime, data, shape.elements(), std::shared_ptr<DLManagedTensor>(managed, release)), shape};
}

/// Lends the values, for reading only, until the result's deleter is called; that call counts as a use of the context.
/// It waits for the device, unless the context has the caller's stream.
template <class T, class D>
[[nodiscard]] DLManagedTensor* to_dlpack(const Tensor<T, D>& tensor) {
  using namespace detail;
  const Buffer<T>& buffer = Access::buffer(tensor);
  Runtime& runtime = runtime_of(buffer);
  require(!runtime.shapes_only(), "to_dlpack: needs values, but tensors have none in a dry run or context.planning()");
  // Work that a graph has only gathered is not on the caller's stream yet.
  runtime.options.stream ? runtime.end_graph() : runtime.synchronize();
  T* const data = buffer.data();
  const Shape& shape = tensor.shape();
  auto* exported = new ExportedTensor{buffer.allocation(), {}, row_major_strides(shape)};
  std::copy(shape.begin(), shape.end(), exported->sizes.begin());
  exported->managed = {{data, dlpack_device<D>(runtime), shape.rank(), dlpack_type<T>(), exported->sizes.data(),
                        exported->strides.data(), 0},
                       exported,
                       [](DLManagedTensor* self) { delete static_cast<ExportedTensor*>(self->manager_ctx); }};
  return &exported->managed;
}

}  // namespace halfstep
HALFSTEP_END_LIBRARY
