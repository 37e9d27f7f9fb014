# Configured with CMAKE_BUILD_TYPE=Release, this has the manual's settings for speed.
cmake_minimum_required(VERSION 3.22)
project(pretrained_consumer LANGUAGES CXX)

find_package(halfstep 0.1 REQUIRED COMPONENTS tasks)
halfstep_add_kernels(kernels cpu auto COMPONENTS tasks)
target_link_libraries(kernels PUBLIC halfstep::native)
target_compile_options(kernels PRIVATE -O3)  # Fast in a debug build too.

add_executable(fine_tune fine_tune.cpp)
target_link_libraries(fine_tune PRIVATE kernels)

# The lessons on whole tasks, from the folder LESSONS.
foreach(task texts questions images)
  add_executable(fine_tune_${task} "${LESSONS}/fine_tune_${task}.cpp")
  target_link_libraries(fine_tune_${task} PRIVATE kernels)
endforeach()

# Such a library can be exported alone.
install(TARGETS kernels EXPORT kernels)
install(EXPORT kernels DESTINATION .)
