find_package(benchmark REQUIRED)
find_package(CLI11 REQUIRED)

foreach(program kernels steps)
  halfstep_add_program(bench_${program} ${program}.cpp)
  set_target_properties(bench_${program} PROPERTIES OUTPUT_NAME ${program})
  target_link_libraries(bench_${program} PRIVATE benchmark::benchmark)
endforeach()
target_link_libraries(bench_steps PRIVATE halfstep::text)

halfstep_add_program(bench_memory memory.cpp)
set_target_properties(bench_memory PROPERTIES OUTPUT_NAME memory)
target_link_libraries(bench_memory PRIVATE halfstep::text CLI11::CLI11 $<TARGET_NAME_IF_EXISTS:halfstep_cuda_kernels>)
