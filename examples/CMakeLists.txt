find_package(CLI11 REQUIRED)

halfstep_add_program(classify_text classify_text/main.cpp classify_text/flags.cpp)
target_link_libraries(classify_text PRIVATE halfstep::text CLI11::CLI11 $<TARGET_NAME_IF_EXISTS:halfstep_cuda_kernels>)

halfstep_add_program(inference inference.cpp)
target_link_libraries(inference PRIVATE halfstep::text)

# These two are built as a user's single file would be: from the headers alone.
foreach(lesson hand_written_loop custom_layer)
  add_executable(${lesson} ${lesson}.cpp)
  target_link_libraries(${lesson} PRIVATE halfstep_settings)
  target_compile_options(${lesson} PRIVATE $<$<CONFIG:Release>:-O2>)
endforeach()
