dunnock_floor(mcu dunnock_schedule)

# Sources for the device travel inside the program, so that it works wherever it is installed.
file(GLOB_RECURSE embedded CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/firmware/* board/* project/*)
list(TRANSFORM embedded PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE embedded_paths)
add_custom_command(OUTPUT embedded_files.inc
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${embedded}"
    -DOUTPUT=embedded_files.inc -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${embedded_paths} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  VERBATIM)
target_sources(dunnock_mcu PRIVATE embedded_files.inc)
target_include_directories(dunnock_mcu PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
