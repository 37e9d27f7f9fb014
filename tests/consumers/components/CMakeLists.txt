# For each name in COMPONENTS, a program that links that component alone and calls into its dependencies.
cmake_minimum_required(VERSION 3.22)
project(components_consumer LANGUAGES CXX)
if(cuda IN_LIST COMPONENTS)
  enable_language(CUDA)
endif()

find_package(halfstep 0.1 REQUIRED COMPONENTS ${COMPONENTS})
foreach(component IN LISTS COMPONENTS)
  file(GLOB source ${component}.*)
  add_executable(with_${component} "${source}")
  target_link_libraries(with_${component} PRIVATE halfstep::${component})
endforeach()

if(cuda IN_LIST COMPONENTS)
  halfstep_add_kernels(gpu_kernels cuda bf16)
  set_target_properties(gpu_kernels PROPERTIES EXCLUDE_FROM_ALL ON)  # They would take over a minute.
endif()
