# The settings and the compiled kernels that our own examples, tests and benchmarks share.
option(HALFSTEP_NATIVE "Build our programs for this machine's instruction set" ON)
option(HALFSTEP_FEW_UNITS "Compile our programs in a few large units: faster from scratch, slower after an edit" OFF)
option(HALFSTEP_PROGRAMS_TOGETHER "Compile the four programs on text as one unit: faster for all, slower for one" OFF)
option(HALFSTEP_WERROR "Treat warnings in our programs as errors" OFF)

if(NOT HALFSTEP_TASKS OR NOT HALFSTEP_DLPACK)
  message(FATAL_ERROR "HALFSTEP_PROGRAMS needs HALFSTEP_TASKS and HALFSTEP_DLPACK")
endif()
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# An imported target's headers count as the system's, whose warnings compilers hide. CMake 3.22 cannot change that.
set_target_properties(halfstep::halfstep PROPERTIES SYSTEM OFF IMPORTED_NO_SYSTEM ON)

add_library(halfstep_settings INTERFACE)
target_link_libraries(halfstep_settings INTERFACE halfstep::halfstep $<$<BOOL:${HALFSTEP_NATIVE}>:halfstep::native>)
target_compile_options(halfstep_settings INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion>
  $<$<AND:$<BOOL:${HALFSTEP_WERROR}>,$<COMPILE_LANGUAGE:CXX>>:-Werror>
  $<$<AND:$<BOOL:${HALFSTEP_WERROR}>,$<COMPILE_LANGUAGE:CUDA>>:-Werror=all-warnings>)
# doctest's macros use __COUNTER__.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22)
  target_compile_options(halfstep_settings INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-Wno-c2y-extensions>)
endif()
# GCC then collects no garbage in its first GiB, which is all that most files take.
target_compile_options(halfstep_settings INTERFACE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=524288>)

# For code whose speed matters little. GCC compiles -Og faster than -O0, since it inlines the standard library's small
# functions instead of emitting them, and the result runs several times as fast. Clang's -Og is -O1.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(halfstep_quickest_build -Og -Wno-maybe-uninitialized)  # That warning needs the passes of -O1.
else()
  set(halfstep_quickest_build -O0)
endif()

# The time goes into the kernels, so the code around them is optimised lightly, which builds much faster.
set(HALFSTEP_PROGRAM_OPTIMIZATION -O1 CACHE STRING "For our programs' own code in a Release build, kernels aside")
# So is the host's part of CUDA files. nvcc optimises kernels without being asked, and its own -O3 overrides -Xcompiler's.
set(CMAKE_CUDA_FLAGS_RELEASE "-Xcompiler=${HALFSTEP_PROGRAM_OPTIMIZATION} -DNDEBUG")
add_library(halfstep_light_settings INTERFACE)
target_link_libraries(halfstep_light_settings INTERFACE halfstep_settings)
target_compile_options(halfstep_light_settings INTERFACE $<$<CONFIG:Release>:${HALFSTEP_PROGRAM_OPTIMIZATION}>)

set(HALFSTEP_PLAIN_OPTIMIZATION "" CACHE STRING "Flags for the plain layer, in place of HALFSTEP_PROGRAM_OPTIMIZATION")
if(HALFSTEP_PLAIN_OPTIMIZATION)
  separate_arguments(plain_flags UNIX_COMMAND "${HALFSTEP_PLAIN_OPTIMIZATION}")
  add_library(halfstep_plain_settings INTERFACE)
  target_link_libraries(halfstep_plain_settings INTERFACE halfstep_settings)
  target_compile_options(halfstep_plain_settings INTERFACE ${plain_flags})
  set(_halfstep_plain_settings halfstep_plain_settings)
else()
  set(_halfstep_plain_settings halfstep_light_settings)
endif()

# Each unit parses the same headers and instantiates the same JSON code. The first of the two is all that classify_text needs.
if(HALFSTEP_FEW_UNITS)
  set(_halfstep_plain_units "^(files|text|tasks/|tasks/texts)$" for_texts "^(vision|tasks/.+)$" for_others)
else()
  set(_halfstep_plain_units "^tasks/(.+)$" "tasks_\\1")
endif()

halfstep_add_kernels(halfstep_cpu_kernels cpu fp32 fp16 bf16 pure-bf16 int16 int8)
target_link_libraries(halfstep_cpu_kernels PUBLIC halfstep_settings)
if(TARGET halfstep::cuda)
  halfstep_add_kernels(halfstep_cuda_kernels cuda fp32 tf32 fp16 bf16 pure-bf16)
  target_link_libraries(halfstep_cuda_kernels PUBLIC halfstep_settings)
  target_compile_definitions(halfstep_cuda_kernels INTERFACE HALFSTEP_WITH_CUDA)
endif()
if(TARGET halfstep::xla)
  halfstep_add_kernels(halfstep_xla_kernels xla fp32 bf16 pure-bf16)
  target_link_libraries(halfstep_xla_kernels PRIVATE halfstep_light_settings)  # They only write programs.
  target_compile_definitions(halfstep_xla_kernels INTERFACE HALFSTEP_WITH_XLA)
endif()

# Whatever there is of MPI and NCCL.
add_library(halfstep_ranks INTERFACE)
foreach(component mpi nccl)
  if(TARGET halfstep::${component})
    string(TOUPPER HALFSTEP_WITH_${component} definition)
    target_link_libraries(halfstep_ranks INTERFACE halfstep::${component})
    target_compile_definitions(halfstep_ranks INTERFACE ${definition})
  endif()
endforeach()

# halfstep_add_program(TARGET SOURCE... [COMPONENTS NAME...]), where a NAME may also be tasks/SUBFOLDER.
function(halfstep_add_program target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" COMPONENTS)
  add_executable(${target} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${target} PRIVATE halfstep_cpu_kernels)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:${HALFSTEP_PROGRAM_OPTIMIZATION}>)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${HALFSTEP_FEW_UNITS})
  _halfstep_link_plain_layer(${target} ${arg_COMPONENTS})
endfunction()
