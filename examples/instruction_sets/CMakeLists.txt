set(flags_avx2 -march=x86-64-v3)
set(flags_avx512 -march=x86-64-v4)
add_executable(instruction_sets main.cpp)

# The oldest set comes first: of the inline functions that the files share, such as the standard library's, the linker
# keeps the first copy. Link-time optimisation makes no such promise.
foreach(set avx2 avx512)
  add_library(train_${set} OBJECT train.cpp)
  target_compile_options(train_${set} PRIVATE ${flags_${set}} $<$<CONFIG:Release>:${HALFSTEP_PROGRAM_OPTIMIZATION}>)
  target_compile_definitions(train_${set} PRIVATE TRAIN=train_${set} HALFSTEP_SEVERAL_INSTRUCTION_SETS)
  target_link_libraries(train_${set} PUBLIC halfstep::halfstep)
  set_target_properties(train_${set} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
  target_link_libraries(instruction_sets PRIVATE train_${set})
endforeach()
