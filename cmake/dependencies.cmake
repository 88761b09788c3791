# Finds what the build needs, and says how to get whatever is missing.

# Notes a missing dependency by its Debian package. stop_if_missing reports them all at once.
macro(need found what package)
  if(NOT ${found})
    string(APPEND missing "\n  ${what}")
    string(APPEND missing_packages " ${package}")
  endif()
endmacro()

function(stop_if_missing)
  if(missing)
    message(FATAL_ERROR "emberjit needs these, and did not find them:${missing}\n"
            "On Debian or Ubuntu:\n  apt-get install${missing_packages}\n"
            "Where the distribution has no LLVM 22, https://apt.llvm.org does. For libraries in "
            "another folder, set CMAKE_PREFIX_PATH.")
  endif()
endfunction()

function(require found what package)
  need(${found} "${what}" ${package})
  stop_if_missing()
endfunction()

# C++ is enabled only to link LLVM's static libraries.
include(CheckLanguage)
macro(need_compiler language what package)
  if(NOT CMAKE_${language}_COMPILER)
    check_language(${language})
    need(CMAKE_${language}_COMPILER "${what}" ${package})
    # That answer lacks the arguments of a CC such as "ccache gcc", so let CMake look again.
    unset(CMAKE_${language}_COMPILER CACHE)
    unset(CMAKE_${language}_COMPILER)
  endif()
endmacro()
need_compiler(C "a C compiler" gcc)
need_compiler(CXX "a C++ compiler" g++)
stop_if_missing()
enable_language(C CXX)

find_package(Threads REQUIRED)
find_package(SQLite3 QUIET)
need(SQLite3_FOUND "SQLite" libsqlite3-dev)
find_path(XXHASH_INCLUDE_DIR xxhash.h)
need(XXHASH_INCLUDE_DIR "xxHash" libxxhash-dev)
find_library(SLEEF_LIBRARY sleef)
need(SLEEF_LIBRARY "SLEEF" libsleef-dev)
find_path(YAML_INCLUDE_DIR yaml.h)
find_library(YAML_LIBRARY yaml)
need(YAML_LIBRARY "libyaml" libyaml-dev)
find_library(ZLIB_LIBRARY z)
need(ZLIB_LIBRARY "zlib" zlib1g-dev)
find_library(ZSTD_LIBRARY zstd)
need(ZSTD_LIBRARY "zstd" libzstd-dev)

if(EMBERJIT_PYTHON)
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module NumPy)
  need(Python_Development.Module_FOUND "Python 3.11 or later, with its headers" python3-dev)
  if(Python_Development.Module_FOUND)
    need(Python_NumPy_FOUND "NumPy, for ${Python_EXECUTABLE}" python3-numpy)
  endif()
endif()

# Gives nothing if llvm-config fails, as it does when the static libraries are not installed.
function(ask_llvm variable)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  separate_arguments(answer)
  set(${variable} "${answer}" PARENT_SCOPE)
endfunction()
function(accept_llvm_22 is_accepted program)
  ask_llvm(version ${program} --version)
  if(NOT version MATCHES "^22\\.")
    set(${is_accepted} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(LLVM_CONFIG NAMES llvm-config-22 llvm-config VALIDATOR accept_llvm_22)
ask_llvm(LLVM_VERSION ${LLVM_CONFIG} --version)
if(LLVM_VERSION MATCHES "^22\\.") # which the validator has not checked if the user chose the program
  ask_llvm(LLVM_INCLUDE_DIR ${LLVM_CONFIG} --includedir)
  ask_llvm(LLVM_LIBRARIES ${LLVM_CONFIG} --link-static --libfiles x86codegen nvptxcodegen passes
           bitwriter bitreader linker)
endif()
need(LLVM_LIBRARIES "LLVM 22, with its static libraries and llvm-config" llvm-22-dev)
stop_if_missing()

include_directories(SYSTEM ${XXHASH_INCLUDE_DIR} ${YAML_INCLUDE_DIR})
# Its --system-libs also names z3 and libxml2, which these components do not use.
list(APPEND LLVM_LIBRARIES ${ZLIB_LIBRARY} ${ZSTD_LIBRARY})

# The math functions of GPU code. The driver lacks them, so the LLVM module carries a copy.
find_file(LIBDEVICE_FILE libdevice.10.bc PATHS ENV CUDA_HOME /usr/local/cuda /usr/lib/cuda
          PATH_SUFFIXES nvidia/cuda_nvcc/nvvm/libdevice nvvm/libdevice)
if(NOT LIBDEVICE_FILE)
  message(FATAL_ERROR "emberjit needs NVIDIA's libdevice.10.bc. Install a CUDA toolkit, or run\n"
          "  pip install --target DIR nvidia-cuda-nvcc-cu12\nand pass -DCMAKE_PREFIX_PATH=DIR")
endif()
# NVIDIA's terms, which go wherever the copy does: a wheel's license, or a toolkit's.
cmake_path(GET LIBDEVICE_FILE PARENT_PATH libdevice_folder)
file(GLOB LIBDEVICE_LICENSE ${libdevice_folder}/../../EULA.txt
     ${libdevice_folder}/../../../../nvidia_cuda_nvcc_cu12-*.dist-info/licenses/License.txt)
