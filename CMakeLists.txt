cmake_minimum_required(VERSION 3.22)
# No VERSION here: as a subproject, that would become CMAKE_PROJECT_VERSION in a project that has none.
project(halfstep LANGUAGES CXX)

option(HALFSTEP_FILES "Weights, checkpoints, logs and data files; needs nlohmann/json, zlib, protozero, libcurl, libcrypto and ISA-L" ${PROJECT_IS_TOP_LEVEL})
option(HALFSTEP_TEXT "Pretrained text models; needs those and utf8proc" ${PROJECT_IS_TOP_LEVEL})
option(HALFSTEP_VISION "Pretrained image models; needs those, libjpeg-turbo, libpng, libwebp, giflib, stb_image and libexif" ${PROJECT_IS_TOP_LEVEL})
option(HALFSTEP_TASKS "Whole jobs, from data files to predictions; needs text and vision" ${PROJECT_IS_TOP_LEVEL})
option(HALFSTEP_DLPACK "Tensors to and from other libraries; needs DLPack's header" ${PROJECT_IS_TOP_LEVEL})
set(HALFSTEP_PARQUET OFF CACHE STRING "Parquet files: ON, OFF, or AUTO to read them if Apache Arrow is found")
set(HALFSTEP_CUDA OFF CACHE STRING "The CUDA back end: ON, OFF, or AUTO to build it if the CUDA Toolkit is found")
set(HALFSTEP_XLA OFF CACHE STRING "The back end for TPUs: ON, OFF, or AUTO to build it if pjrt_c_api.h is found")
set(HALFSTEP_MPI OFF CACHE STRING "Replicas over MPI, and with CUDA over NCCL: ON, OFF, or AUTO to build what is found")
option(HALFSTEP_PROGRAMS "Build the examples, tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(HALFSTEP_INSTALL "Install the headers and the CMake package, with every component" ${PROJECT_IS_TOP_LEVEL})

if(HALFSTEP_INSTALL)
  include(packaging/cmake/install.cmake)
endif()

# Nothing would link the targets, so installing needs none of their dependencies.
if(PROJECT_IS_TOP_LEVEL AND NOT HALFSTEP_PROGRAMS)
  return()
endif()

if(HALFSTEP_PROGRAMS AND HALFSTEP_CUDA)
  include(packaging/cmake/enable_cuda.cmake)
endif()
include(packaging/cmake/chosen_components.cmake)
include(packaging/cmake/kernels.cmake)

if(HALFSTEP_PROGRAMS)
  include(packaging/cmake/programs.cmake)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
  add_subdirectory(bench EXCLUDE_FROM_ALL)
endif()
