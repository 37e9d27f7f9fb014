find_package(benchmark REQUIRED)

halfstep_add_program(train_step train_step.cpp)
target_link_libraries(train_step PRIVATE halfstep::text benchmark::benchmark)
