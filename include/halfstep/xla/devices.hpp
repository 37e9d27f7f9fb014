#pragma once

#include <halfstep/xla/types.hpp>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

// All that is used of PJRT, without its types.
namespace halfstep::detail::xla {

/// A tensor of which each device has all.
struct DeviceArray {
  std::vector<std::shared_ptr<void>> copies;
};

struct Executable {
  std::shared_ptr<void> loaded;
  /// On each device while it runs, with its arguments and results. Nothing if the plugin does not say.
  std::optional<Index> bytes;
};

/// Work that the devices have been given.
using Event = std::shared_ptr<void>;

/// Some of the devices of a plugin. Both are loaded once in a process, and stay, since a TPU takes only one client.
class Devices {
 public:
  /// The oldest minor version of PJRT's C API that has been tried.
  static constexpr int oldest_api = 81;

  /// So many devices; see ContextOptions::xla_devices.
  static std::shared_ptr<const Devices> open(int count);
  virtual ~Devices() = default;

  virtual int count() const = 0;
  virtual bool use_host_memory() const = 0;
  virtual std::string description() const = 0;
  /// Of one device.
  virtual std::optional<Index> memory_limit() const = 0;

  virtual Executable compile(const std::string& text) const = 0;
  /// The source may be freed at once.
  virtual std::shared_ptr<DeviceArray> upload(const void* from, Type type, const Dims& shape) const = 0;
  virtual Event begin_download(const DeviceArray& from, void* to, Index bytes) const = 0;
  /// Returns at once, and adds to `events` what tells of its end.
  virtual std::vector<std::shared_ptr<DeviceArray>> execute(const Executable& executable,
                                                            std::span<const std::shared_ptr<DeviceArray>> inputs,
                                                            Index outputs, std::vector<Event>& events) const = 0;
  virtual bool is_ready(const Event& event) const = 0;
  /// Throws if the work has failed.
  virtual void await(const Event& event) const = 0;
};

}  // namespace halfstep::detail::xla

#ifndef HALFSTEP_SEPARATE_XLA
#include <halfstep/xla/devices.ipp>
#endif
