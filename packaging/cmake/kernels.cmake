# halfstep_add_kernels(TARGET cpu|cuda PRECISION...) makes a static library that holds a device's kernels, compiled once
# for each of fp32, fp16, bf16, pure-bf16 and fp64 that is named. What links it compiles no kernels and needs no nvcc.
function(halfstep_add_kernels target device)
  set(policy_fp32 "float, float")
  set(policy_fp16 "half, float")
  set(policy_bf16 "bfloat16, float")
  set(policy_pure-bf16 "bfloat16, bfloat16")
  set(policy_fp64 "double, double")
  if(device STREQUAL "cpu")
    set(details cpu/kernels.hpp Cpu cpp halfstep::halfstep)
  elseif(device STREQUAL "cuda")
    set(details cuda/kernels.cuh Cuda cu halfstep::cuda)
  else()
    message(FATAL_ERROR "halfstep_add_kernels: the device is cpu or cuda, not '${device}'")
  endif()
  list(POP_FRONT details header type suffix component)

  add_library(${target} STATIC)
  foreach(precision IN LISTS ARGN)
    if(NOT DEFINED policy_${precision})
      message(FATAL_ERROR "halfstep_add_kernels: there is no precision '${precision}'")
    endif()
    set(source ${CMAKE_CURRENT_BINARY_DIR}/kernels/${target}_${precision}.${suffix})
    file(CONFIGURE OUTPUT ${source} CONTENT "#include <halfstep/${header}>
using namespace halfstep;
template struct halfstep::Kernels<Precision<${policy_${precision}}>, ${type}>;
")
    target_sources(${target} PRIVATE ${source})
  endforeach()
  target_link_libraries(${target} PUBLIC ${component})
  target_compile_definitions(${target} INTERFACE HALFSTEP_SEPARATE_KERNELS)
endfunction()
