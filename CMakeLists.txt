cmake_minimum_required(VERSION 3.22)
project(halfstep VERSION 0.1.0 LANGUAGES CXX)

option(HALFSTEP_TEXT "Pretrained text models and data files; needs nlohmann/json, utf8proc, zlib, protozero and libcurl" ${PROJECT_IS_TOP_LEVEL})
option(HALFSTEP_PROGRAMS "Build the examples, tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
set(HALFSTEP_CUDA OFF CACHE STRING "The CUDA back end: ON, OFF, or AUTO to build it if the CUDA Toolkit is found")

find_package(Threads REQUIRED)
add_library(halfstep INTERFACE)
add_library(halfstep::halfstep ALIAS halfstep)
target_include_directories(halfstep INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_compile_features(halfstep INTERFACE cxx_std_20)
target_link_libraries(halfstep INTERFACE Threads::Threads)

# The best instruction set of the machine that compiles.
add_library(halfstep_native INTERFACE)
add_library(halfstep::native ALIAS halfstep_native)
target_compile_options(halfstep_native INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-march=native> $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-march=native>)

if(HALFSTEP_TEXT)
  find_package(nlohmann_json 3.10 REQUIRED)
  find_package(CURL REQUIRED)
  find_package(ZLIB REQUIRED)
  find_path(HALFSTEP_PROTOZERO_INCLUDE protozero/pbf_reader.hpp REQUIRED)
  find_path(HALFSTEP_UTF8PROC_INCLUDE utf8proc.h REQUIRED)
  find_library(HALFSTEP_UTF8PROC_LIBRARY utf8proc REQUIRED)
  add_library(halfstep_text INTERFACE)
  add_library(halfstep::text ALIAS halfstep_text)
  target_include_directories(halfstep_text SYSTEM INTERFACE ${HALFSTEP_UTF8PROC_INCLUDE} ${HALFSTEP_PROTOZERO_INCLUDE})
  target_link_libraries(halfstep_text INTERFACE
    halfstep nlohmann_json::nlohmann_json CURL::libcurl ZLIB::ZLIB ${HALFSTEP_UTF8PROC_LIBRARY})
endif()

if(HALFSTEP_CUDA)
  include(packaging/cmake/cuda.cmake)
endif()
include(packaging/cmake/kernels.cmake)

if(HALFSTEP_PROGRAMS)
  include(packaging/cmake/programs.cmake)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
