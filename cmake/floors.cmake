# Compiler settings, and the function that makes a library of each floor of docs/architecture.md.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -ftree-vectorize -DNDEBUG")

# The arithmetic counts every rounding, so the compiler may not fuse a multiply with an add.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 reports overlaps and overruns inside std::string and std::vector that cannot happen.
  add_compile_options(-Wno-restrict -Wno-stringop-overflow -Wno-psabi)
  # In a unity build it takes every source for a header.
  add_compile_options(-Wno-subobject-linkage)
endif()
if(DUNNOCK_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=${DUNNOCK_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${DUNNOCK_SANITIZE})
endif()
if(DUNNOCK_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
elseif(DUNNOCK_SANITIZE MATCHES address)
  # Checks on every pointer double the time to compile, and ASan catches their misuse.
  add_compile_options(-fno-sanitize=alignment,null,object-size,pointer-overflow,vptr)
endif()

# dunnock_floor(NAME LIBRARY...) builds this folder's sources into dunnock_NAME.
function(dunnock_floor name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(dunnock_${name} STATIC ${sources})
  target_link_libraries(dunnock_${name} PUBLIC ${ARGN})
endfunction()
