# The tests of the Xla back end. They skip unless PJRT_LIBRARY_PATH names a plugin when they run.
if(NOT TARGET halfstep::xla)
  add_test(NAME xla.not_built COMMAND sh -c "exit 77")
  set_tests_properties(xla.not_built PROPERTIES LABELS xla SKIP_RETURN_CODE 77)
  return()
endif()
option(HALFSTEP_XLA_ALL_TESTS "Run all of the device tests on Xla, which compiles thousands of programs, and not a sample" OFF)

halfstep_add_kernels(test_xla_kernels xla fp16 fp64)
target_link_libraries(test_xla_kernels PUBLIC halfstep_xla_kernels)
target_compile_options(test_xla_kernels PRIVATE ${halfstep_quickest_build})
add_test_main(xla test_xla_kernels)

add_library(old_plugin MODULE xla/old_plugin.cpp)
target_link_libraries(old_plugin PRIVATE halfstep::xla)

# These two files are about memory that the user can address, which Xla does not have.
set(sources ${device_tests})
list(FILTER sources EXCLUDE REGEX "dlpack|interop")
if(NOT HALFSTEP_XLA_ALL_TESTS)
  list(FILTER sources INCLUDE REGEX "/(attention|bert|convolution|everyday|lamb|layers|step)_")
endif()
add_doctest_program(xla "" ${sources} xla/programs_test.cpp)
set_source_files_properties(xla/programs_test.cpp PROPERTIES UNITY_GROUP temporary)
target_compile_definitions(xla_tests PRIVATE HALFSTEP_OLD_PLUGIN="$<TARGET_FILE:old_plugin>")
add_dependencies(xla_tests old_plugin)
add_script_test(xla.flags xla programs/xla.sh
  $<TARGET_FILE:classify_text> $<TARGET_FILE:answer_questions> $<TARGET_FILE:classify_images>)
