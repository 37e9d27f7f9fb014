"""A Conan 2 recipe for the checkout that holds it: `conan create packaging/conan`."""

import re
from pathlib import Path
from typing import Any

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.cmake import CMake, CMakeToolchain, cmake_layout
from conan.tools.files import copy

required_conan_version = ">=2.1"

FILES = (
    "nlohmann_json/[>=3.10 <4]",
    "libcurl/[>=7.78 <9]",
    "openssl/[>=1.1 <4]",
    "isa-l/[>=2.30 <3]",
    "zlib/[>=1.2.11 <2]",
    "protozero/[>=1.7 <2]",
)
TEXT = (*FILES, "utf8proc/[>=2.7 <3]")
VISION = (
    *FILES,
    "libjpeg-turbo/[>=2.1 <4]",
    "libpng/[>=1.6.32 <2]",
    "libwebp/[>=1.2 <2]",
    "giflib/[>=5.1 <6]",
    "stb/[>=cci.20220909]",
    "libexif/[>=0.6.23 <1]",
)
# CUDA, MPI and NCCL must match a machine's driver and launcher, so they come from the system and have no option.
REQUIREMENTS = {
    "files": FILES,
    "text": TEXT,
    "vision": VISION,
    "tasks": (*TEXT, *VISION),
    "dlpack": ("dlpack/[>=0.6 <2]",),
}


class Halfstep(ConanFile):  # type: ignore[misc]  # Conan has no type annotations.
    name = "halfstep"
    description = "Header-only C++20 library for mixed-precision training"
    license = "MIT"
    topics = ("machine-learning", "mixed-precision", "header-only")
    package_type = "header-library"
    # Conan replaces these two with objects of its own.
    settings: Any = ("os", "arch", "compiler", "build_type")
    options: Any = dict.fromkeys(REQUIREMENTS, (True, False))
    default_options = dict.fromkeys(REQUIREMENTS, False)
    no_copy_source = True

    @property
    def _checkout(self) -> Path:
        return Path(self.recipe_folder).parents[1]

    def set_version(self) -> None:
        header = (self._checkout / "include/halfstep/version.hpp").read_text()
        numbers = dict(re.findall(r"#define HALFSTEP_VERSION_(\w+) (\d+)", header))
        self.version = "{MAJOR}.{MINOR}.{PATCH}".format(**numbers)

    def export_sources(self) -> None:
        for name in ("CMakeLists.txt", "LICENSE", "include/*", "packaging/cmake/*"):
            copy(self, name, self._checkout, self.export_sources_folder, excludes="build*")

    def layout(self) -> None:
        cmake_layout(self)

    def requirements(self) -> None:
        chosen = (references for option, references in REQUIREMENTS.items() if self.options.get_safe(option))
        for reference in sorted(set().union(*chosen)):
            self.requires(reference, transitive_headers=True, transitive_libs=True)

    def package_id(self) -> None:
        # The options choose dependencies only: every package has the same files.
        self.info.clear()

    def validate(self) -> None:
        if self.settings.get_safe("compiler.cppstd"):
            check_min_cppstd(self, 20)

    def generate(self) -> None:
        toolchain = CMakeToolchain(self)
        toolchain.cache_variables["HALFSTEP_PROGRAMS"] = False
        toolchain.generate()

    def build(self) -> None:
        CMake(self).configure()

    def package(self) -> None:
        CMake(self).install()
        copy(self, "LICENSE", self.source_folder, Path(self.package_folder) / "licenses")

    def package_info(self) -> None:
        self.cpp_info.bindirs = []
        self.cpp_info.libdirs = []
        if self.settings.os == "Linux":
            self.cpp_info.system_libs = ["pthread"]
        # CMake gets our own package, since a generated one would lack halfstep_add_kernels, native, cuda and mpi.
        self.cpp_info.set_property("cmake_find_mode", "none")
        self.cpp_info.builddirs = ["share/halfstep"]
