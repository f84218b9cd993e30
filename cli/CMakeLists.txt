find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(dunnock_cli ${sources})
target_link_libraries(dunnock_cli PRIVATE dunnock CLI11::CLI11 nlohmann_json::nlohmann_json)
set_target_properties(dunnock_cli PROPERTIES
  OUTPUT_NAME dunnock RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(dunnock_cli PRIVATE DUNNOCK_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, and the two libraries are slow to optimize.
target_compile_options(dunnock_cli PRIVATE -O1)
