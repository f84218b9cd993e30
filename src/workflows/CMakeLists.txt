file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(dunnock STATIC ${sources})
target_link_libraries(dunnock PUBLIC dunnock_cpu dunnock_data dunnock_formats dunnock_mcu dunnock_passes)

find_package(nlohmann_json REQUIRED)
find_library(NETTLE_LIBRARY nettle REQUIRED)
target_link_libraries(dunnock PRIVATE nlohmann_json::nlohmann_json ${NETTLE_LIBRARY})
target_compile_features(dunnock INTERFACE cxx_std_20)
add_library(dunnock::dunnock ALIAS dunnock)
