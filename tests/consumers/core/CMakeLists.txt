# The same project serves an installed package, Conan and vcpkg.
cmake_minimum_required(VERSION 3.22)
project(core_consumer LANGUAGES CXX)

find_package(halfstep 0.1 REQUIRED)
add_executable(train train.cpp)
target_link_libraries(train PRIVATE halfstep::halfstep)
