# What `cmake --install` installs: the command, and the library for find_package(dunnock).

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS dunnock_cli)
install(DIRECTORY include/dunnock TYPE INCLUDE)
install(
  TARGETS dunnock dunnock_core dunnock_cpu dunnock_data dunnock_formats dunnock_graph dunnock_mcu
    dunnock_passes dunnock_schedule
  EXPORT dunnock-targets
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/dunnock)
install(EXPORT dunnock-targets NAMESPACE dunnock:: DESTINATION ${package_folder})
write_basic_package_version_file(dunnock-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/dunnock-config.cmake ${PROJECT_BINARY_DIR}/dunnock-config-version.cmake
  DESTINATION ${package_folder})
