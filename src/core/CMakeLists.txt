if(NOT TARGET fmt::fmt)
  find_package(fmt REQUIRED)
endif()
dunnock_floor(core fmt::fmt)
target_include_directories(dunnock_core PUBLIC
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
