cmake_minimum_required(VERSION 3.22)
project(dunnock VERSION 0.1.0 LANGUAGES CXX)

option(DUNNOCK_TESTS "Build the tests" OFF)
set(DUNNOCK_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/floors.cmake)

add_subdirectory(src/core)
add_subdirectory(src/graph)
add_subdirectory(src/passes)
add_subdirectory(src/schedule)
add_subdirectory(src/cpu)
add_subdirectory(src/mcu)
add_subdirectory(src/workflows)

if(DUNNOCK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
