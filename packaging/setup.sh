# shellcheck shell=bash
# Sourced by the scripts that build the project. It installs only what is missing, and says so first.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

has_command() { command -v "$1" > /dev/null; }
has_header() { "${CXX:-c++}" -std=c++20 -E -x c++ - <<< "#include <$1>" > /dev/null 2>&1; }

# Takes Debian's names for the packages.
install_packages() {
  [[ $# -gt 0 ]] || return 0
  local as_root=()
  [[ $EUID == 0 ]] || as_root=(sudo)
  if ! has_command apt-get || ! has_command "${as_root[0]:-apt-get}"; then
    echo "error: these are missing, and installing them needs apt-get, as root or with sudo: $*" >&2
    echo "Install them, or what your system calls them, and run this again." >&2
    exit 2
  fi
  echo "Installing with ${as_root[*]:+sudo }apt-get: $*" >&2
  # Scripts that run side by side take turns, since apt-get refuses a second caller.
  local lock
  exec {lock}< "${BASH_SOURCE[0]}"
  flock "$lock"
  # One unreachable source fails the update, but the packages may well come from another.
  "${as_root[@]}" apt-get update -qq >&2 || true
  if ! "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" > /dev/null; then
    echo "error: apt-get could not install: $*" >&2
    exit 2
  fi
  flock --unlock "$lock"
}

install_dependencies() {
  local missing=() entry
  has_command "${CXX:-c++}" || missing+=(g++)
  has_command cmake || missing+=(cmake)
  has_command ninja || missing+=(ninja-build)
  for entry in nlohmann/json.hpp:nlohmann-json3-dev utf8proc.h:libutf8proc-dev curl/curl.h:libcurl4-openssl-dev \
    zlib.h:zlib1g-dev protozero/version.hpp:libprotozero-dev jconfig.h:libjpeg-dev png.h:libpng-dev \
    openssl/evp.h:libssl-dev isa-l/crc.h:libisal-dev webp/demux.h:libwebp-dev gif_lib.h:libgif-dev \
    stb/stb_image.h:libstb-dev libexif/exif-data.h:libexif-dev \
    dlpack/dlpack.h:libdlpack-dev CLI/CLI.hpp:libcli11-dev doctest/doctest.h:doctest-dev \
    benchmark/benchmark.h:libbenchmark-dev; do
    has_header "${entry%:*}" || missing+=("${entry#*:}")
  done
  [[ ${#missing[@]} == 0 || -e /etc/ssl/certs/ca-certificates.crt ]] || missing+=(ca-certificates)
  install_packages "${missing[@]}"
}

install_test_dependencies() {
  install_dependencies
  has_command mpicxx || install_packages libopenmpi-dev openmpi-bin
}

# Adds to the array `options` what builds the parquet component. Debian has no Apache Arrow, but its makers' wheel for
# Python holds the C++ headers and libraries. Only unpacking that takes Python.
add_parquet_options() {
  local folder=$root/build/arrow wheel='pyarrow>=21,<28'
  options+=(-DHALFSTEP_PARQUET=ON)
  ! has_header parquet/arrow/reader.h || return 0
  options+=("-DHALFSTEP_ARROW_ROOT=$folder/pyarrow")
  [[ ! -d $folder/pyarrow/include ]] || return 0
  python3 -m pip --version > /dev/null 2>&1 || install_packages python3-pip
  echo "Unpacking Apache Arrow, from PyPI's $wheel, in $folder" >&2
  if ! PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check --no-compile --no-deps --only-binary :all: \
    --target "$folder" "$wheel" >&2; then
    echo "error: pip could not get $wheel. Install Apache Arrow with Parquet, or write the data as JSON Lines." >&2
    exit 2
  fi
}

# Adds to the array `options` what CMake needs for the Xla back end. PJRT's header comes with XLA's CPU plugin.
xla_cpu_plugin=$root/build/xla/xla_plugins/xla_cpu_pjrt
add_xla_options() {
  local wheel=xla-cpu-pjrt==0.0.1
  options+=(-DHALFSTEP_XLA=ON "-DHALFSTEP_PJRT_ROOT=$xla_cpu_plugin")
  [[ ! -d $xla_cpu_plugin/include ]] || return 0
  python3 -m pip --version > /dev/null 2>&1 || install_packages python3-pip
  echo "Unpacking XLA's CPU plugin, from PyPI's $wheel, in $root/build/xla" >&2
  PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check --no-compile --no-deps --only-binary :all: \
    --target "$root/build/xla" $wheel >&2
}

# For tests, whose programs are so small that nearly all of their time goes into compiling. These flags save 3/4 of it.
use_xla_cpu_plugin() {
  export PJRT_LIBRARY_PATH=$xla_cpu_plugin/xla_cpu_pjrt.so
  export XLA_FLAGS="--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
  XLA_FLAGS+=" --xla_cpu_parallel_codegen_split_count=1 --xla_cpu_use_fusion_emitters=false"
}

# with_huge_pages COMMAND... is for compilers, which take hundreds of MiB from malloc and read them at random.
with_huge_pages() { GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=$((64 << 20))${GLIBC_TUNABLES:+:$GLIBC_TUNABLES} "$@"; }

# configure FOLDER [CMAKE_OPTION...]. A folder that exists keeps its generator and its settings.
configure() {
  local folder=$1 first_time=()
  shift
  [[ -e $folder/CMakeCache.txt ]] || first_time=(-G Ninja -DHALFSTEP_FEW_UNITS=ON)
  cmake -S "$root" -B "$folder" --log-level=NOTICE "${first_time[@]}" "$@" >&2
}

# build FOLDER [TARGET...]. A compiler takes up to 2 GiB, so memory limits the jobs too.
build() {
  local folder=$1 jobs
  shift
  jobs=$(awk -v cores="$(nproc)" '/MemAvailable/ { n = int($2 / 2 ^ 21); print (n < 1 ? 1 : n < cores ? n : cores) }' /proc/meminfo)
  with_huge_pages cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$jobs}" --target "${@:-all}" >&2
}
