if(NOT TARGET GTest::gtest)
  find_package(GTest REQUIRED)
endif()
add_custom_target(test_programs)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
add_library(dunnock_test_support STATIC ${support_sources})
target_link_libraries(dunnock_test_support PUBLIC dunnock_graph GTest::gtest)
target_compile_definitions(dunnock_test_support PRIVATE DUNNOCK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# dunnock_tests(FOLDER LIBRARY...) builds the tests of one floor into FOLDER_test.
function(dunnock_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE dunnock_test_support GTest::gtest_main ${ARGN})
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  add_dependencies(test_programs ${folder}_test)
endfunction()

dunnock_tests(core)
dunnock_tests(graph)
dunnock_tests(cpu dunnock_cpu)
dunnock_tests(mcu dunnock_mcu)
