cmake_minimum_required(VERSION 3.22)
project(run_model LANGUAGES CXX)

find_package(dunnock 0.1 REQUIRED)

add_executable(run_model run_model.cc)
target_link_libraries(run_model PRIVATE dunnock::dunnock)
