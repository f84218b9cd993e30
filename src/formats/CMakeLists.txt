find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_program(FLATC flatc REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/schema_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/tflite/schema.fbs
  DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/tflite/schema.fbs)

dunnock_floor(formats dunnock_graph)
target_sources(dunnock_formats PRIVATE ${generated}/schema_generated.h)
target_include_directories(dunnock_formats SYSTEM PRIVATE
  ${generated} ${PROTOZERO_INCLUDE_DIR} ${FLATBUFFERS_INCLUDE_DIR})
# Otherwise FlexBuffers needs a compiled library, to parse numbers from text.
target_compile_definitions(dunnock_formats PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)
