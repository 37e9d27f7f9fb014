find_package(CLI11 REQUIRED)

# The programs load this when they meet a Parquet file, so turning it on compiles nothing else.
if(TARGET halfstep::parquet)
  add_library(halfstep_parquet SHARED support/parquet.cpp)
  target_link_libraries(halfstep_parquet PRIVATE halfstep_light_settings halfstep::parquet)
endif()

# CLI11 is most of what these compile, and it runs once. As a library, it comes after a program's own objects, so the
# linker takes their optimised copies of the inline functions that both have.
set(programs classify_text answer_questions tag_tokens embed_texts classify_images)
list(TRANSFORM programs APPEND /flags.cpp OUTPUT_VARIABLE flag_files)
add_library(program_flags STATIC ${flag_files})
target_link_libraries(program_flags PRIVATE halfstep_settings CLI11::CLI11)
target_compile_options(program_flags PRIVATE ${halfstep_quickest_build})
target_compile_definitions(program_flags PRIVATE HALFSTEP_SEPARATE_KERNELS HALFSTEP_SEPARATE_CORE HALFSTEP_SEPARATE_FILES
  HALFSTEP_SEPARATE_TEXT HALFSTEP_SEPARATE_VISION HALFSTEP_SEPARATE_TASKS)
set_target_properties(program_flags PROPERTIES UNITY_BUILD ON)

if(HALFSTEP_PROGRAMS_TOGETHER)
  add_library(text_programs STATIC support/text_programs.cpp)
  target_link_libraries(text_programs PUBLIC halfstep_light_settings halfstep_ranks halfstep_cpu_kernels
    $<TARGET_NAME_IF_EXISTS:halfstep_cuda_kernels> $<TARGET_NAME_IF_EXISTS:halfstep_xla_kernels>)
  target_compile_definitions(text_programs INTERFACE HALFSTEP_TEXT_PROGRAMS_APART)
  _halfstep_link_plain_layer(text_programs tasks)
endif()

set(classify_text_needs text tasks/texts)
set(answer_questions_needs text tasks/questions)
set(tag_tokens_needs text tasks/tags)
set(embed_texts_needs text tasks/embeddings)
set(classify_images_needs text vision tasks/images)
foreach(program IN LISTS programs)
  halfstep_add_program(${program} ${program}/main.cpp COMPONENTS ${${program}_needs})
  target_link_libraries(${program} PRIVATE $<TARGET_NAME_IF_EXISTS:text_programs> halfstep_ranks
    $<TARGET_NAME_IF_EXISTS:halfstep_cuda_kernels> $<TARGET_NAME_IF_EXISTS:halfstep_xla_kernels> program_flags ${CMAKE_DL_LIBS})
  if(TARGET halfstep_parquet)
    add_dependencies(${program} halfstep_parquet)
  endif()
endforeach()

foreach(lesson image_head fashion_mnist)
  halfstep_add_program(${lesson} ${lesson}.cpp COMPONENTS vision)
endforeach()

halfstep_add_program(convert_bert convert_bert.cpp COMPONENTS text tasks/convert)
foreach(task texts questions images)
  halfstep_add_program(fine_tune_${task} fine_tune_${task}.cpp COMPONENTS tasks)
endforeach()

foreach(lesson inference custom_head custom_dataset)
  halfstep_add_program(${lesson} ${lesson}.cpp COMPONENTS text)
endforeach()

foreach(lesson own_tensors own_training_code custom_optimizer custom_scaler small_gpt)
  halfstep_add_program(${lesson} ${lesson}.cpp)
endforeach()
target_link_libraries(own_tensors PRIVATE $<TARGET_NAME_IF_EXISTS:halfstep::dlpack>)

if(TARGET halfstep::cuda)
  foreach(lesson own_cuda_training custom_cuda_op)
    add_executable(${lesson} ${lesson}.cu)
    target_link_libraries(${lesson} PRIVATE halfstep_cuda_kernels)
    target_compile_options(${lesson} PRIVATE -Xcompiler=-O0)
  endforeach()
endif()

if(TARGET halfstep::mpi)
  halfstep_add_program(replicas replicas.cpp)
  target_link_libraries(replicas PRIVATE halfstep::mpi)
endif()

# These two are built as a user's single file would be: from the headers alone.
foreach(lesson hand_written_loop custom_layer)
  add_executable(${lesson} ${lesson}.cpp)
  target_link_libraries(${lesson} PRIVATE halfstep_settings)
  target_compile_options(${lesson} PRIVATE $<$<CONFIG:Release>:-O2>)
endforeach()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_subdirectory(instruction_sets)
endif()
