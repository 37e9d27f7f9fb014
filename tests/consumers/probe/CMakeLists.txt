# Calls find_package(halfstep ${REQUEST}), or adds the folder SUBPROJECT, and prints what that gave. With ONLY_IN,
# dependencies outside that folder are hidden.
cmake_minimum_required(VERSION 3.22)
project(probe LANGUAGES CXX)

if(ONLY_IN)
  set(CMAKE_FIND_ROOT_PATH "${ONLY_IN}")
  foreach(kind INCLUDE LIBRARY PACKAGE PROGRAM)
    set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
  endforeach()
  # These two also ask their compilers.
  set(CMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit ON)
  set(CMAKE_DISABLE_FIND_PACKAGE_MPI ON)
endif()

if(SUBPROJECT)
  add_subdirectory("${SUBPROJECT}" halfstep)
else()
  separate_arguments(REQUEST)
  find_package(halfstep ${REQUEST})
  find_package(halfstep ${REQUEST})  # As a second dependency of the project might.
endif()

get_property(targets DIRECTORY ${SUBPROJECT} PROPERTY IMPORTED_TARGETS)
list(FILTER targets INCLUDE REGEX "^halfstep::")

# Never built: generating its commands shows whether every dependency's target can be seen from here.
add_executable(linked ../core/train.cpp)
target_link_libraries(linked PRIVATE ${targets})

if(TARGET halfstep::tasks)
  halfstep_add_kernels(for_tasks cpu bf16 COMPONENTS tasks)
  halfstep_add_kernels(for_text cpu fp16 COMPONENTS text)
  target_link_libraries(linked PRIVATE for_tasks for_text)
  file(GENERATE OUTPUT include_folder CONTENT $<TARGET_PROPERTY:halfstep::halfstep,INTERFACE_INCLUDE_DIRECTORIES> CONDITION $<COMPILE_LANGUAGE:CXX>)
endif()

if(TARGET halfstep::xla)
  halfstep_add_kernels(for_xla xla bf16)
  target_link_libraries(linked PRIVATE for_xla)
endif()

list(TRANSFORM targets REPLACE "halfstep::" "")
list(SORT targets)
list(JOIN targets " " targets)
message(STATUS "Found: ${halfstep_FOUND}. Targets: ${targets}.")
