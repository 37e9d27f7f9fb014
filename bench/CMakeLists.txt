find_package(benchmark REQUIRED)

foreach(program kernels steps)
  halfstep_add_program(bench_${program} ${program}.cpp)
  set_target_properties(bench_${program} PROPERTIES OUTPUT_NAME ${program})
  target_link_libraries(bench_${program} PRIVATE benchmark::benchmark)
endforeach()
target_link_libraries(bench_steps PRIVATE halfstep::text)
