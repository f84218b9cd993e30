# What a wheel holds: the package, the command, and the libraries that not every Linux has.

foreach(target dunnock_cli dunnock_python)
  # The old kind of search path also serves the libraries that those libraries need.
  target_link_options(${target} PRIVATE LINKER:--gc-sections,--exclude-libs,ALL,--disable-new-dtags)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/lib)
endforeach()

install(TARGETS dunnock_cli dunnock_python DESTINATION dunnock)
install(DIRECTORY python/dunnock DESTINATION . PATTERN __pycache__ EXCLUDE)
install(FILES python/dunnock_command.py DESTINATION .)

install(CODE "
  set(PROGRAM \"$<TARGET_FILE:dunnock_cli>\")
  set(FOLDER \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/dunnock\")
  include(\"${CMAKE_CURRENT_LIST_DIR}/bundle.cmake\")")
file(GLOB nanobind_licence ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${nanobind_licence} DESTINATION dunnock/licenses/nanobind)
