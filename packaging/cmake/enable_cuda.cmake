# Enables the CUDA language for our own programs. With HALFSTEP_CUDA=AUTO, a missing nvcc only leaves CUDA out.
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_version)
else()
  unset(CMAKE_CUDA_COMPILER CACHE)
endif()
# Older ones lack C++20.
if(NOT nvcc_version MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 12)
  if(NOT HALFSTEP_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "HALFSTEP_CUDA is on, but no nvcc 12 or later was found. Install the CUDA Toolkit, or set CUDACXX.")
  endif()
  message(NOTICE "halfstep: no CUDA Toolkit 12 or later was found, so the CUDA back end is not built")
  set(HALFSTEP_CUDA OFF)  # Hides the cached value for this run only.
  return()
endif()

if(PROJECT_IS_TOP_LEVEL)
  # The shared runtime and embedded PTX let one build run on any newer card, and under a simulator.
  set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
  if(NOT DEFINED ENV{CUDAARCHS})
    # Without code of its own, 9.0 would compile PTX at each first start, and no kernel would start early there.
    set(CMAKE_CUDA_ARCHITECTURES "80;90" CACHE STRING "The compute capabilities to build for")
  endif()
endif()
enable_language(CUDA)
