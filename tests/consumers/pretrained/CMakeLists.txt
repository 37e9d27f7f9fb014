# Configured with CMAKE_BUILD_TYPE=Release, this has the manual's settings for speed.
cmake_minimum_required(VERSION 3.22)
project(pretrained_consumer LANGUAGES CXX)

find_package(halfstep 0.1 REQUIRED COMPONENTS text)
halfstep_add_kernels(kernels cpu bf16)
target_link_libraries(kernels PUBLIC halfstep::native)

add_executable(fine_tune fine_tune.cpp)
target_link_libraries(fine_tune PRIVATE halfstep::text kernels)
