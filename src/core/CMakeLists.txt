if(NOT TARGET fmt::fmt)
  find_package(fmt REQUIRED)
endif()
dunnock_floor(core fmt::fmt)
target_include_directories(dunnock_core PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
