# Fetches halfstep from the git URL in REPOSITORY, and fails if that adds anything but the core's targets.
cmake_minimum_required(VERSION 3.22)
project(fetched_consumer LANGUAGES CXX)
enable_testing()

include(FetchContent)
find_package(Threads REQUIRED)
find_package(Git REQUIRED)
include(guest.cmake)
list_settings(before)

FetchContent_Declare(halfstep GIT_REPOSITORY "${REPOSITORY}" GIT_TAG main)
FetchContent_MakeAvailable(halfstep)

list_settings(after)
expect("Our settings" "${after}" "${before}")
expect_in_folder("${halfstep_SOURCE_DIR}" IMPORTED_TARGETS "halfstep::halfstep;halfstep::native")
foreach(property BUILDSYSTEM_TARGETS SUBDIRECTORIES TESTS)
  expect_in_folder("${halfstep_SOURCE_DIR}" ${property} "")
endforeach()

add_executable(train ../core/train.cpp)
target_link_libraries(train PRIVATE halfstep::halfstep)

# A library that links halfstep can be exported without it.
add_library(mine INTERFACE)
target_link_libraries(mine INTERFACE halfstep::halfstep)
install(TARGETS mine EXPORT mine)
install(EXPORT mine DESTINATION .)
