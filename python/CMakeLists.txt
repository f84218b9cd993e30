execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "The Python package cannot be built without nanobind. Run:\n"
    "  ${Python_EXECUTABLE} -m pip install nanobind")
endif()

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cc)
nanobind_add_module(dunnock_python NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(dunnock_python PRIVATE dunnock)
target_compile_definitions(dunnock_python PRIVATE DUNNOCK_VERSION="${PROJECT_VERSION}")
set_target_properties(dunnock_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY dunnock)
# Its sources are not ours to lint.
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# With links to the sources beside the extension, the build folder holds a package to import.
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} dunnock/*.py*)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/dunnock)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module} SYMBOLIC)
endforeach()
