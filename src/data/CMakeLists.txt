find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
# The shared libarchive loads libxml2 and 30 MB of ICU into every process, for a format that dunnock
# does not read. From the static one, the linker keeps only tar and zip.
find_library(ARCHIVE_LIBRARY NAMES libarchive.a archive REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)
find_library(STB_LIBRARY stb REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

dunnock_floor(data dunnock_core)
target_link_libraries(dunnock_data PRIVATE
  JPEG::JPEG PNG::PNG ${ARCHIVE_LIBRARY} bz2 lzma nettle z zstd
  ${EXIF_LIBRARY} ${STB_LIBRARY} ${UTF8PROC_LIBRARY})
target_link_options(dunnock_data INTERFACE LINKER:--gc-sections,--exclude-libs,libarchive.a)
# At -O2, g++ leaves the loops over pixels scalar.
set_source_files_properties(resize.cc PROPERTIES COMPILE_OPTIONS -O3 SKIP_UNITY_BUILD_INCLUSION ON)
