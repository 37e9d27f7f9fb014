find_package(doctest REQUIRED)
set(HALFSTEP_TEST_LAUNCHER "" CACHE STRING "A command that runs each test that needs a GPU, such as a simulator or a job scheduler")
set(HALFSTEP_TEST_FILES "." CACHE STRING "A regular expression for the files that cpu_tests is built from")

# Tests spend their time in the kernels, so their own code is not optimised at all.
add_library(test_settings INTERFACE)
target_include_directories(test_settings INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_settings INTERFACE
  HALFSTEP_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data" DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_compile_options(test_settings INTERFACE -O0)
target_link_libraries(test_settings INTERFACE halfstep_settings halfstep::text halfstep::vision doctest::doctest)

add_library(test_reference STATIC support/reference.cpp)
target_link_libraries(test_reference PUBLIC test_settings)
halfstep_add_kernels(test_cpu_kernels cpu fp64)
target_link_libraries(test_cpu_kernels PUBLIC halfstep_cpu_kernels)
target_compile_options(test_cpu_kernels PRIVATE $<$<CONFIG:Release>:-O1>)

# One CTest entry for each source file.
function(add_doctest_program name launcher)
  add_executable(${name}_tests support/main.cpp ${ARGN})
  target_link_libraries(${name}_tests PRIVATE test_reference test_cpu_kernels)
  # The files instantiate the same templates, so two units build several times faster. Each file has its own namespace.
  set_target_properties(${name}_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    if(source MATCHES "^(device|core)/")
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP kernels)
    else()
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP files)
    endif()
    string(REGEX REPLACE ".*/(.*)_test.cpp" "${name}.\\1" test ${source})
    add_test(NAME ${test} COMMAND ${launcher} $<TARGET_FILE:${name}_tests> --source-file=*/${source})
    set_tests_properties(${test} PROPERTIES LABELS ${name} SKIP_RETURN_CODE 77 TIMEOUT 900
      FAIL_REGULAR_EXPRESSION "assertions: +0 ")
  endforeach()
endfunction()

file(GLOB device_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} device/*_test.cpp)
file(GLOB host_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  core/*_test.cpp io/*_test.cpp models/*_test.cpp programs/*_test.cpp text/*_test.cpp vision/*_test.cpp)
set(cpu_tests ${device_tests} ${host_tests})
list(FILTER cpu_tests INCLUDE REGEX "${HALFSTEP_TEST_FILES}")
add_doctest_program(cpu "" ${cpu_tests})
if(TEST cpu.real_models)
  set_tests_properties(cpu.real_models PROPERTIES SKIP_REGULAR_EXPRESSION "test cases: +0 ")
endif()

function(add_script_test name label script)
  add_test(NAME ${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS ${label} SKIP_RETURN_CODE 77 TIMEOUT 900)
endfunction()

add_script_test(build.layering build build/layering.sh)
add_script_test(build.refusals build build/refusals.sh ${CMAKE_CXX_COMPILER})
add_script_test(build.one_precision build build/one_precision.sh $<TARGET_FILE:custom_layer> $<TARGET_FILE:hand_written_loop>)
add_script_test(program.classify_text program programs/classify_text.sh $<TARGET_FILE:classify_text> $<TARGET_FILE:inference>)
add_script_test(program.memory program programs/memory.sh $<TARGET_FILE:classify_text>)
add_script_test(program.data_files program programs/data_files.sh
  $<TARGET_FILE:classify_text> $<TARGET_FILE:answer_questions> $<TARGET_FILE:convert_bert>)
set_tests_properties(program.data_files PROPERTIES COST 100)  # The longest starts first.
add_script_test(program.text_tasks program programs/text_tasks.sh $<TARGET_FILE:classify_text>)
add_script_test(program.answer_questions program programs/answer_questions.sh $<TARGET_FILE:answer_questions>)
add_script_test(program.long_runs program programs/long_runs.sh $<TARGET_FILE:classify_text>)
add_script_test(program.classify_images program programs/classify_images.sh $<TARGET_FILE:classify_images> $<TARGET_FILE:image_head>)
add_script_test(lesson.fashion_mnist program programs/fashion_mnist.sh $<TARGET_FILE:fashion_mnist>)
add_script_test(program.real_model program programs/real_model.sh $<TARGET_FILE:classify_text> $<TARGET_FILE:answer_questions>)
add_script_test(lesson.custom_head program programs/custom_head.sh $<TARGET_FILE:custom_head>)
add_test(NAME lesson.hand_written_loop COMMAND hand_written_loop)
add_test(NAME lesson.custom_dataset COMMAND custom_dataset ${CMAKE_CURRENT_BINARY_DIR}/waves)
add_test(NAME lesson.custom_layer COMMAND custom_layer)

add_executable(fast_math build/fast_math.cpp)
target_link_libraries(fast_math PRIVATE halfstep_settings)
target_compile_options(fast_math PRIVATE -O2 -ffast-math -fno-finite-math-only)
add_test(NAME build.fast_math COMMAND fast_math)

add_executable(own_number support/main.cpp build/own_number.cpp)
target_link_libraries(own_number PRIVATE test_settings)
add_test(NAME build.own_number COMMAND own_number)

if(TARGET halfstep::nccl)
  set(manual_flags -DHALFSTEP_WITH_NCCL -DOMPI_SKIP_MPICXX ${MPI_CXX_INCLUDE_DIRS} ${CUDAToolkit_INCLUDE_DIRS})
  list(TRANSFORM manual_flags PREPEND -I REGEX "^/")
endif()
add_script_test(build.manual build build/manual.sh ${CMAKE_CXX_COMPILER} ${manual_flags})
if(TARGET instruction_sets)
  add_script_test(build.instruction_sets build build/instruction_sets.sh ${CMAKE_CXX_COMPILER} $<TARGET_FILE:instruction_sets>)
endif()

# Runs each of `counts` ranks. There may be more of them than cores, and a container's user may be root.
set(mpi_settings OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1)
function(add_replica_tests device launcher counts)
  add_executable(${device}_replica_tests support/main.cpp replicas/replicas_test.cpp)
  target_link_libraries(${device}_replica_tests PRIVATE test_reference test_${device}_kernels ${ARGN})
  foreach(ranks IN LISTS counts)
    add_test(NAME ${device}.replicas_${ranks}
      COMMAND ${MPIEXEC_EXECUTABLE} -n ${ranks} ${launcher} $<TARGET_FILE:${device}_replica_tests>)
    set_tests_properties(${device}.replicas_${ranks} PROPERTIES LABELS ${device} SKIP_RETURN_CODE 77 TIMEOUT 900
      PROCESSORS ${ranks} ENVIRONMENT "${mpi_settings};CUDASIM_DEVICES=${ranks}")
  endforeach()
endfunction()

if(TARGET halfstep::mpi)
  add_replica_tests(cpu "" "1;2;3;4" halfstep::mpi)
  add_script_test(program.ranks program programs/ranks.sh
    $<TARGET_FILE:classify_text> $<TARGET_FILE:answer_questions> $<TARGET_FILE:classify_images> $<TARGET_FILE:replicas>)
  add_script_test(program.rank_failures program programs/rank_failures.sh $<TARGET_FILE:classify_text>)
  set_tests_properties(program.ranks program.rank_failures PROPERTIES PROCESSORS 2 ENVIRONMENT "${mpi_settings}")
else()
  add_test(NAME replicas.not_built COMMAND sh -c "exit 77")
  set_tests_properties(replicas.not_built PROPERTIES SKIP_RETURN_CODE 77)
endif()

if(NOT TARGET halfstep::cuda)
  add_test(NAME cuda.not_built COMMAND sh -c "exit 77")
  set_tests_properties(cuda.not_built PROPERTIES LABELS cuda SKIP_RETURN_CODE 77)
  return()
endif()

halfstep_add_kernels(test_cuda_kernels cuda fp64)
target_link_libraries(test_cuda_kernels PUBLIC halfstep_cuda_kernels)
add_doctest_program(cuda "${HALFSTEP_TEST_LAUNCHER}" ${device_tests})
target_link_libraries(cuda_tests PRIVATE test_cuda_kernels)
add_script_test(cuda.loss_curve cuda programs/cuda_loss_curve.sh $<TARGET_FILE:classify_text> ${HALFSTEP_TEST_LAUNCHER})
add_script_test(cuda.counters cuda programs/cuda_counters.sh $<TARGET_FILE:cuda_tests> ${HALFSTEP_TEST_LAUNCHER})
add_script_test(cuda.answers cuda programs/cuda_answers.sh $<TARGET_FILE:answer_questions> ${HALFSTEP_TEST_LAUNCHER})

if(TARGET halfstep::nccl)
  add_replica_tests(cuda "${HALFSTEP_TEST_LAUNCHER}" "1;2" halfstep::nccl)
endif()

add_script_test(build.subproject build build/subproject.sh ${CMAKE_COMMAND} ${CMAKE_CUDA_COMPILER})

add_executable(one_file build/one_file.cu)
target_link_libraries(one_file PRIVATE halfstep::cuda halfstep_settings)
target_compile_options(one_file PRIVATE -Xcompiler=-O0)
add_test(NAME cuda.one_file COMMAND ${HALFSTEP_TEST_LAUNCHER} $<TARGET_FILE:one_file>)
set_tests_properties(cuda.one_file PROPERTIES LABELS cuda SKIP_RETURN_CODE 77)
