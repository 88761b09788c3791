# Finds what the build needs, and says how to get whatever is missing.

function(require found what package)
  if(NOT ${found})
    message(FATAL_ERROR "emberjit needs ${what}. On Debian: apt-get install ${package}")
  endif()
endfunction()

find_package(Threads REQUIRED)
find_package(SQLite3)
require(SQLite3_FOUND "SQLite" libsqlite3-dev)
find_path(XXHASH_INCLUDE_DIR xxhash.h)
require(XXHASH_INCLUDE_DIR "xxHash" libxxhash-dev)
include_directories(SYSTEM ${XXHASH_INCLUDE_DIR})
find_library(SLEEF_LIBRARY sleef)
require(SLEEF_LIBRARY "SLEEF" libsleef-dev)
find_library(ZLIB_LIBRARY z)
require(ZLIB_LIBRARY "zlib" zlib1g-dev)
find_library(ZSTD_LIBRARY zstd)
require(ZSTD_LIBRARY "zstd" libzstd-dev)

find_program(LLVM_CONFIG NAMES llvm-config-22 llvm-config)
require(LLVM_CONFIG "LLVM 22 with its static libraries" llvm-22-dev)
function(ask_llvm variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer)
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()
ask_llvm(LLVM_VERSION --version)
string(REGEX MATCH "^22\\." llvm_is_22 ${LLVM_VERSION})
require(llvm_is_22 "LLVM 22, but ${LLVM_CONFIG} is ${LLVM_VERSION}" llvm-22-dev)
ask_llvm(LLVM_INCLUDE_DIR --includedir)
ask_llvm(LLVM_LIBRARIES --link-static --libfiles x86codegen nvptxcodegen passes bitwriter bitreader linker)
# Its --system-libs also names z3 and libxml2, which these components do not use.
list(APPEND LLVM_LIBRARIES ${ZLIB_LIBRARY} ${ZSTD_LIBRARY})

# The math functions of GPU code. The driver lacks them, so the LLVM module carries a copy.
find_file(LIBDEVICE_FILE libdevice.10.bc PATHS ENV CUDA_HOME /usr/local/cuda /usr/lib/cuda
          PATH_SUFFIXES nvidia/cuda_nvcc/nvvm/libdevice nvvm/libdevice)
if(NOT LIBDEVICE_FILE)
  message(FATAL_ERROR "emberjit needs NVIDIA's libdevice.10.bc. Install a CUDA toolkit, or run "
          "`pip install --target DIR nvidia-cuda-nvcc-cu12` and pass -DCMAKE_PREFIX_PATH=DIR")
endif()
# NVIDIA's terms, which go wherever the copy does: a wheel's license, or a toolkit's.
cmake_path(GET LIBDEVICE_FILE PARENT_PATH libdevice_folder)
file(GLOB LIBDEVICE_LICENSE ${libdevice_folder}/../../EULA.txt
     ${libdevice_folder}/../../../../nvidia_cuda_nvcc_cu12-*.dist-info/licenses/License.txt)
