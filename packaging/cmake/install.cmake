# Installs the headers and the package. It records nothing of this machine, so it can be moved or copied to another.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
include("${CMAKE_CURRENT_LIST_DIR}/version.cmake")

halfstep_read_version("${PROJECT_SOURCE_DIR}" version)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/halfstep/version.hpp)
set(package_dir "${CMAKE_INSTALL_DATADIR}/halfstep")

configure_package_config_file("${CMAKE_CURRENT_LIST_DIR}/halfstep-config.cmake.in" package/halfstep-config.cmake
  INSTALL_DESTINATION "${package_dir}" PATH_VARS CMAKE_INSTALL_INCLUDEDIR
  NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(package/halfstep-config-version.cmake
  VERSION ${version} COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)

install(DIRECTORY include/halfstep DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES
  "${PROJECT_BINARY_DIR}/package/halfstep-config.cmake"
  "${PROJECT_BINARY_DIR}/package/halfstep-config-version.cmake"
  "${CMAKE_CURRENT_LIST_DIR}/components.cmake"
  "${CMAKE_CURRENT_LIST_DIR}/kernels.cmake"
  "${CMAKE_CURRENT_LIST_DIR}/needs.cmake"
  "${CMAKE_CURRENT_LIST_DIR}/plain_layer.cmake"
  LICENSE
  DESTINATION "${package_dir}")
