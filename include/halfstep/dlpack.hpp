#pragma once

// Tensors to and from other libraries, without a copy. It needs DLPack's header, 0.6 or later.
#include <dlpack/dlpack.h>
#include <halfstep/halfstep.hpp>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>

// The header of DLPack 0.x, which Debian 12 has, lacks the versioned struct. All of DLPack 1.x keeps its layout.
#ifndef DLPACK_MAJOR_VERSION
struct DLPackVersion {
  std::uint32_t major;
  std::uint32_t minor;
};

struct DLManagedTensorVersioned {
  DLPackVersion version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  std::uint64_t flags;
  DLTensor dl_tensor;
};
#endif

HALFSTEP_BEGIN_LIBRARY
namespace halfstep {
namespace detail {

/// We use nothing that later minor versions add.
inline constexpr DLPackVersion dlpack_version{.major = 1, .minor = 0};
inline constexpr std::uint64_t dlpack_read_only = 1;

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
  require(!compiles_programs<D>, "DLPack needs memory that you can address, and ", D::name, " has none");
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

template <class T, class D, class Managed>
Tensor<T, D> import_tensor(Runtime& runtime, Managed* managed) {
  require(managed != nullptr, "from_dlpack: needs a tensor, but got a null pointer");
  if constexpr (std::is_same_v<Managed, DLManagedTensorVersioned>) {
    // Under another major version, only the version and the deleter are where we expect them.
    require(managed->version.major == dlpack_version.major, "from_dlpack: needs DLPack ", dlpack_version.major,
            ".x, but got ", managed->version.major, ".", managed->version.minor);
  }
  const DLTensor& tensor = managed->dl_tensor;
  const auto require_same = [](const auto& needed, const auto& got) {
    const std::string own = dlpack_name(needed);
    const std::string theirs = dlpack_name(got);
    require(own == theirs, "from_dlpack: needs ", own, ", but got ", theirs);
  };
  require_same(dlpack_type<T>(), tensor.dtype);
  // Managed memory belongs to no one GPU.
  if (!is_gpu<D> || tensor.device.device_type != kDLCUDAManaged) require_same(dlpack_device<D>(runtime), tensor.device);
  const Shape shape = contiguous_shape(tensor);
  const void* const start = tensor.data ? static_cast<const char*>(tensor.data) + tensor.byte_offset : nullptr;
  const auto* data = static_cast<const T*>(start);
  check_user_array<D>(runtime, "from_dlpack:", data, shape.elements(), tensor_alignment<T, D>);
  const auto release = [](Managed* self) {
    if (self->deleter) self->deleter(self);
  };
  return {borrow(runtime, data, shape.elements(), std::shared_ptr<Managed>(managed, release)), shape};
}

template <class Managed>
struct ExportedTensor {
  std::shared_ptr<Allocation> values;
  Extents sizes{};
  Extents strides{};
  Managed managed{};
};

template <class Managed, class T, class D>
Managed* export_tensor(const Tensor<T, D>& tensor) {
  const Buffer<T>& buffer = Access::buffer(tensor);
  Runtime& runtime = runtime_of(buffer);
  require(!runtime.shapes_only(), "to_dlpack: needs values, but tensors have none in a dry run or context.planning()");
  if (runtime.options.stream) {
    runtime.end_graph();  // Work that a graph has only gathered is not on the caller's stream yet.
  } else {
    runtime.synchronize();
  }
  T* const data = buffer.data();
  const Shape& shape = tensor.shape();
  auto* exported = new ExportedTensor<Managed>{.values = buffer.allocation(), .strides = row_major_strides(shape)};
  std::copy(shape.begin(), shape.end(), exported->sizes.begin());
  Managed& managed = exported->managed;
  managed.dl_tensor = {.data = data,
                       .device = dlpack_device<D>(runtime),
                       .ndim = shape.rank(),
                       .dtype = dlpack_type<T>(),
                       .shape = exported->sizes.data(),
                       .strides = exported->strides.data(),
                       .byte_offset = 0};
  managed.manager_ctx = exported;
  managed.deleter = [](Managed* self) { delete static_cast<ExportedTensor<Managed>*>(self->manager_ctx); };
  return &managed;
}

}  // namespace detail

/// A view of another library's contiguous tensor of T. It calls the deleter once nothing uses the values any more.
/// If it throws, the tensor is still the caller's.
///
/// T is `half`, `bfloat16`, `float`, `double` or an integer. A DLPack 1 tensor of another major version than 1 is an
/// error. With a header of DLPack 0.x, halfstep declares the versioned struct itself.
template <class T, class D>
Tensor<detail::Canonical<T>, D> from_dlpack(const Context<D>& context, DLManagedTensor* managed) {
  return detail::import_tensor<detail::Canonical<T>, D>(detail::runtime_of(context), managed);
}

/// The same for DLPack 1. A view is never written to, so the tensor may be read-only.
template <class T, class D, std::same_as<DLManagedTensorVersioned> Versioned>
Tensor<detail::Canonical<T>, D> from_dlpack(const Context<D>& context, Versioned* managed) {
  return detail::import_tensor<detail::Canonical<T>, D>(detail::runtime_of(context), managed);
}

/// Lends the values, for reading only, until the result's deleter is called; that call counts as a use of the context.
/// It waits for the device, unless the context has the caller's stream.
template <class T, class D>
[[nodiscard]] DLManagedTensor* to_dlpack(const Tensor<T, D>& tensor) {
  return detail::export_tensor<DLManagedTensor>(tensor);
}

/// The same for DLPack 1, whose flags tell the other library that the values are read-only.
template <class T, class D>
[[nodiscard]] DLManagedTensorVersioned* to_dlpack_versioned(const Tensor<T, D>& tensor) {
  auto* managed = detail::export_tensor<DLManagedTensorVersioned>(tensor);
  managed->version = detail::dlpack_version;
  managed->flags = detail::dlpack_read_only;
  return managed;
}

}  // namespace halfstep
HALFSTEP_END_LIBRARY
