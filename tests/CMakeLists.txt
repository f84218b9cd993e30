if(NOT TARGET GTest::gtest)
  find_package(GTest REQUIRED)
endif()
add_custom_target(test_programs)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
add_library(dunnock_test_support STATIC ${support_sources})
target_link_libraries(dunnock_test_support PUBLIC dunnock_passes GTest::gtest)
target_compile_definitions(dunnock_test_support PRIVATE DUNNOCK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# dunnock_tests(FOLDER LIBRARY...) builds the tests of one floor into FOLDER_test.
function(dunnock_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE dunnock_test_support GTest::gtest_main ${ARGN})
  if(CMAKE_UNITY_BUILD)
    # The work is in the libraries. Optimizing the assertions takes longer than running them.
    target_compile_options(${folder}_test PRIVATE -O0)
  endif()
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  add_dependencies(test_programs ${folder}_test)
endfunction()

add_executable(save_cases formats/tools/save_cases.cc)
target_link_libraries(save_cases PRIVATE dunnock_test_support dunnock_formats dunnock_passes)
add_executable(save_gradients training/tools/save_gradients.cc)
target_link_libraries(save_gradients PRIVATE dunnock_test_support dunnock_data dunnock_formats)
add_dependencies(test_programs save_cases save_gradients)

dunnock_tests(core)
dunnock_tests(graph)
dunnock_tests(passes dunnock_passes)
dunnock_tests(formats dunnock_formats dunnock_passes dunnock_cpu)
target_include_directories(formats_test SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/src/formats/generated)
dunnock_tests(schedule dunnock_schedule)
dunnock_tests(cpu dunnock_cpu)
dunnock_tests(mcu dunnock_mcu)
dunnock_tests(data dunnock_data)
dunnock_tests(workflows dunnock)
dunnock_tests(device dunnock)
dunnock_tests(learning dunnock_cpu dunnock_formats dunnock_mcu)
if(DUNNOCK_SANITIZE)
  # Sanitizers see only the host. These spend their time in the cross-compiler and the emulator, on
  # host code that the others run too.
  set_tests_properties(device learning PROPERTIES ENVIRONMENT
    "GTEST_FILTER=-Firmware/Build.*:*/cortex_m4:McuNetLearning.TakesHalf*")
endif()
dunnock_tests(kernel_check)
dunnock_tests(fuzz dunnock)
target_include_directories(fuzz_test SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

if(DUNNOCK_FUZZ)
  file(GLOB harness_sources CONFIGURE_DEPENDS fuzz/*.cc)
  list(FILTER harness_sources EXCLUDE REGEX "_test\\.cc$")
  add_executable(fuzzer fuzz/tools/fuzzer.cc ${harness_sources})
  target_include_directories(fuzzer SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
  target_link_libraries(fuzzer PRIVATE dunnock_test_support dunnock -fsanitize=fuzzer)
endif()

# As a user would build it: in C++17, with nothing to link.
add_executable(kernel_check_example ../examples/kernel_check/dense.cc)
target_include_directories(kernel_check_example PRIVATE ../include)
set_target_properties(kernel_check_example PROPERTIES CXX_STANDARD 17)
add_dependencies(test_programs kernel_check_example)
add_test(NAME kernel_check_example COMMAND kernel_check_example)
set_tests_properties(kernel_check_example PROPERTIES
  PASS_REGULAR_EXPRESSION "; matches double rounding\nround_once: 0 of")

# tests/workflows/test_quantization.py runs it.
add_executable(quantize_and_run ../examples/cpp/quantize_and_run.cc)
target_link_libraries(quantize_and_run PRIVATE dunnock)
add_dependencies(test_programs quantize_and_run)
