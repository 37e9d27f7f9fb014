#include <halfstep/host/limits.hpp>
#include <support/files.hpp>

#include <cmath>

namespace halfstep::test::limits_cases {
namespace {

constexpr Index mib = Index{1} << 20;

/// The files of a machine with 20 GiB free.
struct Machine : TemporaryFolder {
  Machine(std::string_view groups, std::string_view mounts) {
    write("proc/meminfo", "MemTotal: 33554432 kB\nMemAvailable: 20971520 kB\n");
    write("proc/self/cgroup", groups);
    write("proc/self/mountinfo", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + std::string(mounts));
  }
  void write(const std::string& file, std::string_view text) const { write_file(*this / file, text); }
  void write(const std::string& file, Index number) const { write(file, std::to_string(number) + "\n"); }
  Index free() const { return detail::free_host_memory(path()).value(); }
  double cores() const { return detail::allowed_cores(path()); }
};

const char* const unified = "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";

}  // namespace

TEST_CASE("cgroups v2: the tightest limit of a group and its parents counts, and cached files do not") {
  const Machine machine("0::/pods.slice/pod1.slice:cri-containerd:4f2a\n", unified);
  const std::string parent = "sys/fs/cgroup/pods.slice/", own = parent + "pod1.slice:cri-containerd:4f2a/";
  machine.write(own + "memory.max", "max\n");
  machine.write(own + "cpu.max", "max 100000\n");
  CHECK(machine.free() == 20480 * mib);
  CHECK(std::isinf(machine.cores()));

  machine.write(parent + "memory.max", 1000 * mib);
  machine.write(parent + "memory.current", 900 * mib);
  machine.write(parent + "memory.stat", "anon 1\ninactive_file 314572800\nactive_file 104857600\n");
  machine.write(parent + "cpu.max", "350000 100000\n");
  CHECK(machine.free() == 500 * mib);
  CHECK(machine.cores() == 4);

  machine.write(own + "memory.max", 300 * mib);
  machine.write(own + "cpu.max", "150000 100000\n");
  CHECK(machine.free() == 300 * mib);
  CHECK(machine.cores() == 2);

  machine.write(own + "memory.high", 200 * mib);
  CHECK(machine.free() == 200 * mib);
}

TEST_CASE("cgroups v1: controllers come in any order, and are mounted anywhere") {
  const Machine machine("6:cpuset:/other\n5:cpuacct,cpu:/job\n4:memory:/job\n1:name=systemd:/job\n0::/job\n",
                        "31 22 0:27 / /my\\040groups/cpuacct,cpu rw - cgroup cgroup rw,cpuacct,cpu\n"
                        "32 22 0:28 / /my\\040groups/memory rw - cgroup cgroup rw,memory\n");
  machine.write("my groups/cpuacct,cpu/cpu.cfs_quota_us", -1);
  machine.write("my groups/cpuacct,cpu/cpu.cfs_period_us", 100000);
  machine.write("my groups/cpuacct,cpu/job/cpu.cfs_quota_us", 300000);
  machine.write("my groups/cpuacct,cpu/job/cpu.cfs_period_us", 100000);
  machine.write("my groups/memory/memory.limit_in_bytes", 9223372036854771712);
  machine.write("my groups/memory/job/memory.limit_in_bytes", 2000 * mib);
  machine.write("my groups/memory/job/memory.usage_in_bytes", 700 * mib);
  machine.write("my groups/memory/job/memory.stat", "inactive_file 5\ntotal_inactive_file 209715200\n");
  CHECK(machine.cores() == 3);
  CHECK(machine.free() == 1500 * mib);
}

TEST_CASE("a container that sees only its own group finds its limits, and those of hidden parents") {
  const Machine machine("4:memory:/docker/4f2a/inner\n",
                        "32 22 0:28 /docker/4f2a /sys/fs/cgroup/memory ro master:9 - cgroup cgroup rw,memory\n");
  machine.write("sys/fs/cgroup/memory/inner/memory.limit_in_bytes", 400 * mib);
  CHECK(machine.free() == 400 * mib);
  machine.write("sys/fs/cgroup/memory/memory.stat", "hierarchical_memory_limit 104857600\n");
  CHECK(machine.free() == 100 * mib);

  const Machine in_namespace("0::/\n", unified);
  in_namespace.write("sys/fs/cgroup/memory.max", 300 * mib);
  CHECK(in_namespace.free() == 300 * mib);
}

}  // namespace halfstep::test::limits_cases
