# An overlay port of the checkout that holds it. Features choose dependencies only: every build has the same files.
get_filename_component(SOURCE_PATH "${CURRENT_PORT_DIR}/../../.." ABSOLUTE)
if(NOT EXISTS "${SOURCE_PATH}/include/halfstep/version.hpp")
  message(FATAL_ERROR "This port must stay in a checkout of halfstep: give its packaging/vcpkg as an overlay")
endif()

# A manifest cannot read the version from the header.
include("${SOURCE_PATH}/packaging/cmake/version.cmake")
halfstep_read_version("${SOURCE_PATH}" header_version)
if(NOT VERSION STREQUAL header_version)
  message(FATAL_ERROR "vcpkg.json has version ${VERSION}, but halfstep/version.hpp has ${header_version}")
endif()

set(VCPKG_BUILD_TYPE release)  # Headers only.
vcpkg_cmake_configure(SOURCE_PATH "${SOURCE_PATH}" OPTIONS -DHALFSTEP_PROGRAMS=OFF)
vcpkg_cmake_install()
file(RENAME "${CURRENT_PACKAGES_DIR}/share/${PORT}/LICENSE" "${CURRENT_PACKAGES_DIR}/share/${PORT}/copyright")
file(INSTALL "${CURRENT_PORT_DIR}/usage" DESTINATION "${CURRENT_PACKAGES_DIR}/share/${PORT}")
