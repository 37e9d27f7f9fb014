find_package(CLI11 REQUIRED)

halfstep_add_program(classify_text classify_text/main.cpp classify_text/flags.cpp)
target_link_libraries(classify_text PRIVATE halfstep::text CLI11::CLI11 $<TARGET_NAME_IF_EXISTS:halfstep_cuda_kernels>)

halfstep_add_program(hand_written_loop hand_written_loop.cpp)
