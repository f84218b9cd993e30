# Read by find_package(dunnock). The libraries are static, so a program links theirs too.

include(CMakeFindDependencyMacro)
find_dependency(fmt)
find_dependency(JPEG)
find_dependency(nlohmann_json)
find_dependency(PNG)
find_dependency(Threads)

include(${CMAKE_CURRENT_LIST_DIR}/dunnock-targets.cmake)
