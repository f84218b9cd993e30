# What a wheel holds: the package, the command, and the libraries that not every Linux has.

foreach(target dunnock_cli dunnock_python)
  # The old kind of search path also serves the libraries that those libraries need.
  target_link_options(${target} PRIVATE LINKER:--gc-sections,--exclude-libs,ALL,--disable-new-dtags)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/lib)
endforeach()

install(TARGETS dunnock_cli dunnock_python DESTINATION dunnock)
install(DIRECTORY python/dunnock DESTINATION . PATTERN __pycache__ EXCLUDE)
install(FILES python/dunnock_command.py DESTINATION .)
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES
    EXECUTABLES $<TARGET_FILE:dunnock_cli>
    RESOLVED_DEPENDENCIES_VAR libraries
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+|z)\\.so")
  # A wheel cannot hold links, so each file goes in under the name that is asked for.
  set(folder $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/dunnock/lib)
  file(MAKE_DIRECTORY ${folder})
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(COPY_FILE ${library} ${folder}/${name})
  endforeach()
]])
