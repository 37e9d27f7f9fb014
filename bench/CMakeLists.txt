find_package(benchmark REQUIRED)
find_package(CLI11 REQUIRED)

set(steps_needs text vision)
set(logging_needs files)
foreach(program kernels steps records logging)
  halfstep_add_program(bench_${program} ${program}.cpp COMPONENTS ${${program}_needs})
  set_target_properties(bench_${program} PROPERTIES OUTPUT_NAME ${program})
  target_link_libraries(bench_${program} PRIVATE benchmark::benchmark)
endforeach()
# This one times the plain layer, so it compiles its own copy, as a user's program would.
target_link_libraries(bench_records PRIVATE halfstep::text)
target_compile_options(bench_records PRIVATE $<$<CONFIG:Release>:-O2>)

halfstep_add_program(bench_memory memory.cpp COMPONENTS text)
set_target_properties(bench_memory PROPERTIES OUTPUT_NAME memory)
target_link_libraries(bench_memory PRIVATE CLI11::CLI11 $<TARGET_NAME_IF_EXISTS:halfstep_cuda_kernels>)

if(TARGET halfstep::cuda)
  foreach(program kernels steps)
    halfstep_add_program(bench_gpu_${program} gpu/${program}.cpp COMPONENTS ${${program}_needs})
    set_target_properties(bench_gpu_${program} PROPERTIES OUTPUT_NAME gpu_${program}
      EXCLUDE_FROM_ALL OFF)  # A test rehearses the kit that holds them.
    target_link_libraries(bench_gpu_${program} PRIVATE halfstep_cuda_kernels CLI11::CLI11 benchmark::benchmark)
  endforeach()
endif()

if(TARGET halfstep::xla)
  halfstep_add_program(bench_xla_steps xla/steps.cpp COMPONENTS text)
  set_target_properties(bench_xla_steps PROPERTIES OUTPUT_NAME xla_steps)
  target_link_libraries(bench_xla_steps PRIVATE halfstep_xla_kernels)
endif()

if(TARGET halfstep::mpi)
  halfstep_add_program(bench_replicas replicas/steps.cpp)
  set_target_properties(bench_replicas PROPERTIES OUTPUT_NAME replica_steps)
  target_link_libraries(bench_replicas PRIVATE halfstep::mpi CLI11::CLI11)
endif()

get_directory_property(programs BUILDSYSTEM_TARGETS)
add_custom_target(benchmarks)
add_dependencies(benchmarks ${programs})
