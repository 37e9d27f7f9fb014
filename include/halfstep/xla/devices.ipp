#pragma once

#include <halfstep/xla/compile_options.hpp>
#include <halfstep/xla/devices.hpp>
#include <halfstep/xla/plugin.hpp>

#include <map>
#include <mutex>

namespace halfstep::detail::xla {

/// A plugin's view of this host.
struct Client {
  /// With `cpu_devices`, XLA's CPU plugin is asked to make so many.
  Client(const Plugin& owner, int cpu_devices) : plugin(owner) {
    const std::string name = "cpu_device_count";
    auto option = sized<PJRT_NamedValue>(PJRT_NamedValue_STRUCT_SIZE);
    option.name = name.data();
    option.name_size = name.size();
    option.type = PJRT_NamedValue_kInt64;
    option.int64_value = cpu_devices;
    option.value_size = 1;
    auto create = HALFSTEP_PJRT_ARGUMENTS(Client_Create);
    create.create_options = &option;
    create.num_options = cpu_devices > 0 ? 1 : 0;
    plugin.check(plugin.api->PJRT_Client_Create(&create), "open the plugin's devices");
    handle = create.client;

    auto named = HALFSTEP_PJRT_ARGUMENTS(Client_PlatformName);
    named.client = handle;
    plugin.check(plugin.api->PJRT_Client_PlatformName(&named), "read the platform's name");
    platform.assign(named.platform_name, named.platform_name_size);

    auto own = HALFSTEP_PJRT_ARGUMENTS(Client_AddressableDevices);
    own.client = handle;
    plugin.check(plugin.api->PJRT_Client_AddressableDevices(&own), "list the devices");
    devices.assign(own.addressable_devices, own.addressable_devices + own.num_addressable_devices);
  }

  const Plugin& plugin;
  PJRT_Client* handle = nullptr;
  std::string platform;
  std::vector<PJRT_Device*> devices;
};

class PjrtDevices final : public Devices {
 public:
  PjrtDevices(const Client& client, int count) : client_(client), plugin_(client.plugin), api_(*plugin_.api) {
    require(count > 0 && count <= std::ssize(client.devices), "xla: ", count, " devices were asked for, but the ",
            client.platform, " plugin has ", client.devices.size());
    client_.devices.resize(count);
    for (PJRT_Device* device : client_.devices) describe(device);
  }

  int count() const override { return static_cast<int>(ids_.size()); }
  bool use_host_memory() const override { return client_.platform == "cpu"; }

  std::string description() const override {
    return message("xla, platform ", client_.platform, ", ", count(), count() == 1 ? " device" : " devices", " (",
                   kind_, "), PJRT ", plugin_.version);
  }

  std::optional<Index> memory_limit() const override {
    auto stats = HALFSTEP_PJRT_ARGUMENTS(Device_MemoryStats);
    stats.device = client_.devices.front();
    const bool known = plugin_.take_message(api_.PJRT_Device_MemoryStats(&stats)).empty() && stats.bytes_limit_is_set;
    return known ? std::optional<Index>(stats.bytes_limit) : std::nullopt;
  }

  Executable compile(const std::string& text) const override {
    const std::string format = "mlir";
    const std::string options = compile_options(ids_);
    auto program = sized<PJRT_Program>(PJRT_Program_STRUCT_SIZE);
    program.code = const_cast<char*>(text.data());
    program.code_size = text.size();
    program.format = format.data();
    program.format_size = format.size();
    auto call = HALFSTEP_PJRT_ARGUMENTS(Client_Compile);
    call.client = client_.handle;
    call.program = &program;
    call.compile_options = options.data();
    call.compile_options_size = options.size();
    plugin_.check(api_.PJRT_Client_Compile(&call), "compile a program");
    return {plugin_.own(call.executable), bytes_needed_by(call.executable)};
  }

  std::shared_ptr<DeviceArray> upload(const void* from, Type type, const Dims& shape) const override {
    constexpr PJRT_Buffer_Type types[] = {PJRT_Buffer_Type_PRED, PJRT_Buffer_Type_U8,  PJRT_Buffer_Type_S32,
                                          PJRT_Buffer_Type_U32,  PJRT_Buffer_Type_U64, PJRT_Buffer_Type_F16,
                                          PJRT_Buffer_Type_BF16, PJRT_Buffer_Type_F32, PJRT_Buffer_Type_F64};
    auto array = std::make_shared<DeviceArray>();
    for (PJRT_Device* device : client_.devices) {
      auto call = HALFSTEP_PJRT_ARGUMENTS(Client_BufferFromHostBuffer);
      call.client = client_.handle;
      call.data = from;
      call.type = types[static_cast<int>(type)];
      call.dims = shape.begin();
      call.num_dims = shape.rank();
      call.host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableOnlyDuringCall;
      call.device = device;
      plugin_.check(api_.PJRT_Client_BufferFromHostBuffer(&call), "copy to the device");
      array->copies.push_back(plugin_.own(call.buffer));
      const Event copied = plugin_.own(call.done_with_host_buffer);
    }
    return array;
  }

  Event begin_download(const DeviceArray& from, void* to, Index bytes) const override {
    auto sizes = HALFSTEP_PJRT_ARGUMENTS(Buffer_Dimensions);
    sizes.buffer = static_cast<PJRT_Buffer*>(from.copies.front().get());
    plugin_.check(api_.PJRT_Buffer_Dimensions(&sizes), "read a tensor's shape");
    // A TPU may keep a matrix by columns, and would by default give it so.
    Dims last_first;
    for (auto axis = static_cast<Index>(sizes.num_dims); axis-- > 0;) last_first.push_back(axis);
    auto layout = sized<PJRT_Buffer_MemoryLayout>(PJRT_Buffer_MemoryLayout_STRUCT_SIZE);
    layout.type = PJRT_Buffer_MemoryLayout_Type_Tiled;
    layout.tiled = sized<PJRT_Buffer_MemoryLayout_Tiled>(PJRT_Buffer_MemoryLayout_Tiled_STRUCT_SIZE);
    layout.tiled.minor_to_major = last_first.begin();
    layout.tiled.minor_to_major_size = sizes.num_dims;
    auto call = HALFSTEP_PJRT_ARGUMENTS(Buffer_ToHostBuffer);
    call.src = sizes.buffer;
    call.host_layout = &layout;
    call.dst = to;
    call.dst_size = bytes;
    plugin_.check(api_.PJRT_Buffer_ToHostBuffer(&call), "copy from the device");
    return plugin_.own(call.event);
  }

  std::vector<std::shared_ptr<DeviceArray>> execute(const Executable& executable,
                                                    std::span<const std::shared_ptr<DeviceArray>> inputs, Index outputs,
                                                    std::vector<Event>& events) const override {
    std::vector<PJRT_Buffer*> given(count() * inputs.size());
    std::vector<PJRT_Buffer*> made(count() * outputs);
    std::vector<PJRT_Buffer* const*> given_lists(count());
    std::vector<PJRT_Buffer**> made_lists(count());
    std::vector<PJRT_Event*> ends(count());
    for (int device = 0; device < count(); ++device) {
      PJRT_Buffer** next = given.data() + device * inputs.size();
      given_lists[device] = next;
      made_lists[device] = made.data() + device * outputs;
      for (const auto& input : inputs) *next++ = static_cast<PJRT_Buffer*>(input->copies[device].get());
    }
    auto options = sized<PJRT_ExecuteOptions>(PJRT_ExecuteOptions_STRUCT_SIZE);
    auto call = HALFSTEP_PJRT_ARGUMENTS(LoadedExecutable_Execute);
    call.executable = static_cast<PJRT_LoadedExecutable*>(executable.loaded.get());
    call.options = &options;
    call.argument_lists = given_lists.data();
    call.num_devices = count();
    call.num_args = inputs.size();
    call.output_lists = made_lists.data();
    call.device_complete_events = ends.data();
    plugin_.check(api_.PJRT_LoadedExecutable_Execute(&call), "run a program");
    for (PJRT_Event* end : ends) events.push_back(plugin_.own(end));
    std::vector<std::shared_ptr<DeviceArray>> results(outputs);
    for (Index i = 0; i < outputs; ++i) {
      results[i] = std::make_shared<DeviceArray>();
      for (PJRT_Buffer** list : made_lists) results[i]->copies.push_back(plugin_.own(list[i]));
    }
    return results;
  }

  bool is_ready(const Event& event) const override {
    auto call = HALFSTEP_PJRT_ARGUMENTS(Event_IsReady);
    call.event = static_cast<PJRT_Event*>(event.get());
    plugin_.check(api_.PJRT_Event_IsReady(&call), "ask for the device's progress");
    return call.is_ready;
  }

  void await(const Event& event) const override {
    auto call = HALFSTEP_PJRT_ARGUMENTS(Event_Await);
    call.event = static_cast<PJRT_Event*>(event.get());
    plugin_.check(api_.PJRT_Event_Await(&call), "finish the queued work");
  }

 private:
  void describe(PJRT_Device* device) {
    auto described = HALFSTEP_PJRT_ARGUMENTS(Device_GetDescription);
    described.device = device;
    plugin_.check(api_.PJRT_Device_GetDescription(&described), "describe a device");
    auto id = HALFSTEP_PJRT_ARGUMENTS(DeviceDescription_Id);
    id.device_description = described.device_description;
    plugin_.check(api_.PJRT_DeviceDescription_Id(&id), "describe a device");
    ids_.push_back(id.id);
    auto kind = HALFSTEP_PJRT_ARGUMENTS(DeviceDescription_Kind);
    kind.device_description = described.device_description;
    plugin_.check(api_.PJRT_DeviceDescription_Kind(&kind), "describe a device");
    kind_.assign(kind.device_kind, kind.device_kind_size);
  }

  std::optional<Index> bytes_needed_by(PJRT_LoadedExecutable* loaded) const {
    auto get = HALFSTEP_PJRT_ARGUMENTS(LoadedExecutable_GetExecutable);
    get.loaded_executable = loaded;
    plugin_.check(api_.PJRT_LoadedExecutable_GetExecutable(&get), "look at a compiled program");
    auto stats = HALFSTEP_PJRT_ARGUMENTS(Executable_GetCompiledMemoryStats);
    stats.executable = get.executable;
    const bool known = plugin_.take_message(api_.PJRT_Executable_GetCompiledMemoryStats(&stats)).empty();
    auto destroy = HALFSTEP_PJRT_ARGUMENTS(Executable_Destroy);
    destroy.executable = get.executable;
    plugin_.take_message(api_.PJRT_Executable_Destroy(&destroy));
    if (!known) return std::nullopt;
    return stats.generated_code_size_in_bytes + stats.argument_size_in_bytes + stats.output_size_in_bytes -
           stats.alias_size_in_bytes + stats.temp_size_in_bytes;
  }

  Client client_;  // With only the devices in use.
  const Plugin& plugin_;
  const PJRT_Api& api_;
  std::vector<int> ids_;
  std::string kind_;
};

HALFSTEP_XLA_INLINE std::shared_ptr<const Devices> Devices::open(int count) {
  struct Loaded {
    explicit Loaded(const std::string& path) : plugin(path) {}
    Plugin plugin;
    std::optional<Client> client;
    std::map<int, std::shared_ptr<const Devices>> by_count;
  };
  require(count >= 0, "Context: xla_devices must not be negative, but is ", count);
  static std::mutex mutex;
  // Never destroyed, since a context with static storage may end after it.
  static auto& all = *new std::map<std::string, Loaded>;
  const std::lock_guard lock(mutex);
  const std::string path = find_plugin();
  Loaded& loaded = all.try_emplace(path, path).first->second;
  if (!loaded.client) loaded.client.emplace(loaded.plugin, 0);
  const Client& client = *loaded.client;
  // The CPU's devices are made up, and more than one only serve for trying things out.
  const bool on_cpu = client.platform == "cpu";
  if (count == 0) count = on_cpu ? 1 : static_cast<int>(client.devices.size());
  std::shared_ptr<const Devices>& devices = loaded.by_count[count];
  if (!devices)
    devices = std::make_shared<PjrtDevices>(on_cpu && count > 1 ? Client(loaded.plugin, count) : client, count);
  return devices;
}

}  // namespace halfstep::detail::xla
