# Writes build_id.c from the contents of SOURCES and from LLVM_VERSION: see base/build_id.h.
set(hashes ${LLVM_VERSION})
foreach(source ${SOURCES})
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 id ${hashes})
file(WRITE build_id.c "const char ej_build_id[] = \"${id}\";\n")
