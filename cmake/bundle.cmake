# Run as a script: copies the libraries that PROGRAM loads, and that not every Linux has, to
# FOLDER/lib. FOLDER/licenses gets their licences, and those of the libraries that are compiled in.
cmake_minimum_required(VERSION 3.22)

file(GET_RUNTIME_DEPENDENCIES
  EXECUTABLES ${PROGRAM}
  RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+|z)\\.so")

# A wheel cannot hold links, so each file goes in under the name that is asked for.
file(MAKE_DIRECTORY ${FOLDER}/lib)
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${FOLDER}/lib/${name})
  list(APPEND patterns "*/${name}")
endforeach()

execute_process(COMMAND dpkg-query --search ${patterns} OUTPUT_VARIABLE owners RESULT_VARIABLE failed)
if(failed)
  message(WARNING "Not every library in the wheel is from a Debian package. "
    "Add the missing licences to dunnock/licenses before you pass the wheel on.")
endif()
file(READ ${CMAKE_CURRENT_LIST_DIR}/packages.txt compiled_in)
string(REGEX MATCHALL "\n[a-z0-9.+-]+" packages "\n${owners}\n${compiled_in}")
list(TRANSFORM packages STRIP)

foreach(package IN LISTS packages)
  set(copyright /usr/share/doc/${package}/copyright)
  if(NOT EXISTS ${copyright})
    message(WARNING "The wheel lacks the licence of ${package}: there is no ${copyright}.")
    continue()
  endif()
  configure_file(${copyright} ${FOLDER}/licenses/${package}/copyright COPYONLY)
endforeach()

# Debian's files refer to these for the texts of the GPL, the LGPL and the Apache licence.
file(GLOB texts /usr/share/common-licenses/*GPL* /usr/share/common-licenses/Apache*)
foreach(text IN LISTS texts)
  cmake_path(GET text FILENAME name)
  configure_file(${text} ${FOLDER}/licenses/common-licenses/${name} COPYONLY)
endforeach()
