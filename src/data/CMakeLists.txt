find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(LibArchive REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)
find_library(STB_LIBRARY stb REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

dunnock_floor(data dunnock_core)
target_link_libraries(dunnock_data PRIVATE
  JPEG::JPEG PNG::PNG LibArchive::LibArchive ${EXIF_LIBRARY} ${STB_LIBRARY} ${UTF8PROC_LIBRARY})
# At -O2, g++ leaves the loops over pixels scalar.
set_source_files_properties(resize.cc PROPERTIES COMPILE_OPTIONS -O3 SKIP_UNITY_BUILD_INCLUSION ON)
