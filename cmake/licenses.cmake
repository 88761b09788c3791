# Installs the terms of others' code that our binaries hold, or that `make wheel` bundles with them.
# But for libdevice's, they are where Debian keeps them. A build that is to be passed on needs all.
option(EMBERJIT_REQUIRE_LICENSES "Fail if the license of a bundled library is not found" OFF)

function(install_license name file)
  if(EXISTS "${file}")
    file(REAL_PATH ${file} file)
    install(FILES ${file} RENAME ${name}.txt ${ARGN})
  elseif(EMBERJIT_REQUIRE_LICENSES)
    message(FATAL_ERROR "A wheel must carry the license of ${name}, which is not at '${file}'. "
            "Build it on Debian or Ubuntu, with their packages.")
  else()
    message(STATUS "The license of ${name} was not found: add it before passing this build on")
  endif()
endfunction()

# The arguments go to `install`.
function(install_licenses)
  install_license(libdevice "${LIBDEVICE_LICENSE}" ${ARGN})
  set(names llvm xxhash libstdc++ sleef sqlite zstd libyaml)
  set(packages llvm-22-dev libxxhash-dev libstdc++6 libsleef-dev libsqlite3-dev libzstd-dev
               libyaml-dev)
  foreach(name package IN ZIP_LISTS names packages)
    install_license(${name} /usr/share/doc/${package}/copyright ${ARGN})
  endforeach()
endfunction()
