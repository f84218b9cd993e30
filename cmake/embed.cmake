# Run as a script: writes OUTPUT, a list of {path, text} initializers for FILES, which are under ROOT.

set(entries "")
foreach(path IN LISTS FILES)
  file(READ "${ROOT}/${path}" text)
  string(APPEND entries "{\"${path}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "${entries}")
