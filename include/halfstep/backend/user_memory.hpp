#pragma once

#include <halfstep/backend/runtime.hpp>

#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <utility>

// Memory that the user owns: whether a device can use it, and for how long it is held.
namespace halfstep::detail {

/// A GPU's products, attention and convolutions load 16 bytes at a time. Conversions and updates take any address.
template <class T, class D>
inline constexpr Index tensor_alignment = is_gpu<D> ? 16 : alignof(T);

/// A system call reports a bad address, such as a GPU's, where a load would crash.
inline bool host_can_read(const char* first, const char* last) {
  int ends[2];
  if (::pipe(ends) != 0) fail("cannot make a pipe to check an address: ", std::strerror(errno));
  const bool readable = ::write(ends[1], first, 1) == 1 && ::write(ends[1], last, 1) == 1;
  ::close(ends[0]), ::close(ends[1]);
  return readable;
}

/// Throws unless device D can use both ends of the array. `what` names it in a message.
template <class D, class T>
void check_user_array(Runtime& runtime, const char* what, const T* data, Index size, Index alignment = alignof(T)) {
  require(!compiles_programs<D>, what, " needs memory that you can address, and ", D::name, " has none");
  if (size == 0) return;
  const void* const address = data;
  require(data != nullptr, what, " needs ", size, " values, but got a null pointer");
  require(reinterpret_cast<std::uintptr_t>(address) % alignment == 0, what, " needs an address that is a multiple of ",
          alignment, ", but got ", address);
  const char *first = static_cast<const char*>(address), *last = first + size * Index{sizeof(T)} - 1;
  if constexpr (is_gpu<D>) {
    const auto& backend = static_cast<const BackendOf<D>&>(runtime);
    const int gpu = runtime.options.device_index;
    const std::string start = backend.other_place(first);
    require(start.empty(), what, " needs memory of GPU ", gpu, ", but got ", start, " at ", address);
    require(backend.other_place(last).empty(), what, " needs ", size, " values, but the memory of GPU ", gpu, " at ",
            address, " ends before that");
  } else {
    require(host_can_read(first, last), what, " needs host memory, but the CPU cannot read ", size, " values at ",
            address, "; they may be on a GPU");
  }
}

/// Queued kernels may still read the array when its last user ends, so `owner` is released only after them.
template <class T>
Buffer<T> borrow(Runtime& runtime, const T* data, Index size, std::shared_ptr<const void> owner = {}) {
  std::shared_ptr<void> hold;
  if (owner.use_count() > 0) {
    hold = {nullptr, [&runtime, held = std::move(owner)](void* /*nothing*/) {
              try {
                runtime.synchronize();
              } catch (...) {  // NOLINT(bugprone-empty-catch): the device has failed, and its next call says so.
              }
            }};
  }
  return {std::make_shared<Allocation>(runtime, const_cast<T*>(data), std::move(hold)), size};
}

}  // namespace halfstep::detail
