# The engine and the floors under it need only their libraries' headers, so they can be built and
# tested for a processor that has no libraries installed.

add_library(fmt::fmt INTERFACE IMPORTED)
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)

if(DUNNOCK_TESTS)
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
endif()
