cmake_minimum_required(VERSION 3.25)
file(STRINGS include/emberjit/emberjit.h version_line REGEX "define EJ_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(emberjit VERSION ${version} LANGUAGES NONE)

option(EMBERJIT_PYTHON "Build the Python package" ${SKBUILD})
option(EMBERJIT_TESTS "Build the C tests and examples" OFF)
option(EMBERJIT_SANITIZE "Build with ASan and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/dependencies.cmake)
include(cmake/licenses.cmake)
include(GNUInstallDirs)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections -fno-semantic-interposition -fno-plt)
add_link_options(LINKER:--gc-sections)
if(EMBERJIT_SANITIZE)
  add_compile_options(-g -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

# A layer is the C files of some folders, compiled once for every library that holds it.
function(add_layer name)
  list(TRANSFORM ARGN APPEND "/*.c" OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} OBJECT ${sources})
endfunction()

add_layer(ej_base base)
add_layer(ej_compiler compiler/ir compiler/text compiler/passes compiler/analysis compiler/autodiff
          compiler/plan)
add_layer(ej_backend compiler/llvm/emit compiler/llvm/x86 compiler/llvm/nvptx compiler/llvm/driver)
add_layer(ej_cache cache)
add_layer(ej_runtime runtime runtime/cpu runtime/cuda)
add_layer(ej_jit jit)
add_layer(ej_bundle bundle)
target_link_libraries(ej_base PUBLIC m)
target_link_libraries(ej_cache PUBLIC SQLite::SQLite3 Threads::Threads)
target_link_libraries(ej_runtime PUBLIC ${SLEEF_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(ej_jit PUBLIC ${CMAKE_DL_LIBS})
target_link_libraries(ej_bundle PUBLIC ${YAML_LIBRARY} ${CMAKE_DL_LIBS})
target_include_directories(ej_backend SYSTEM PRIVATE ${LLVM_INCLUDE_DIR})
set_source_files_properties(compiler/llvm/nvptx/libdevice.c PROPERTIES OBJECT_DEPENDS ${LIBDEVICE_FILE}
                            COMPILE_DEFINITIONS EJ_LIBDEVICE_FILE="${LIBDEVICE_FILE}")
set(all_layers ej_base ej_compiler ej_cache ej_runtime ej_jit ej_bundle)

file(GLOB_RECURSE identity_sources CONFIGURE_DEPENDS
     include/*.h base/*.[ch] compiler/*.[ch] cache/*.[ch] runtime/*.[ch] jit/*.[ch]
     python-bindings/*.[ch] python-bindings/*.py)
list(APPEND identity_sources ${LIBDEVICE_FILE})
add_custom_command(
  OUTPUT build_id.c
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${identity_sources}" -DLLVM_VERSION=${LLVM_VERSION}
          -P ${PROJECT_SOURCE_DIR}/cmake/build_id.cmake
  DEPENDS ${identity_sources} cmake/build_id.cmake
  VERBATIM)
target_sources(ej_base PRIVATE build_id.c)

add_library(emberjit_llvm MODULE)
# The static libgcc has the f16 conversions, which older systems' libgcc_s lacks.
target_link_libraries(emberjit_llvm PRIVATE ej_backend ej_compiler ej_base ${LLVM_LIBRARIES}
                      Threads::Threads gcc)
set_target_properties(emberjit_llvm PROPERTIES LINKER_LANGUAGE CXX)
# Hidden and self-contained, so that it can share a process with another LLVM or libstdc++.
target_link_options(emberjit_llvm PRIVATE -static-libstdc++ LINKER:--as-needed LINKER:-z,defs
                    LINKER:--wrap=__cxa_atexit LINKER:--wrap=arc4random
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/backend.map)

add_library(emberjit SHARED)
target_link_libraries(emberjit PRIVATE ${all_layers})
add_dependencies(emberjit emberjit_llvm)

add_library(emberjit_runtime SHARED)
target_link_libraries(emberjit_runtime PRIVATE ej_base ej_runtime ej_bundle)
set_target_properties(emberjit_runtime PROPERTIES EXPORT_NAME runtime)
target_link_options(emberjit_runtime PRIVATE LINKER:-z,defs)

add_library(emberjit_onnx MODULE bundle/operator/operator.c)
target_link_libraries(emberjit_onnx PRIVATE ej_base ej_runtime ej_bundle)
# ONNX Runtime may close it while it still holds the operator.
target_link_options(emberjit_onnx PRIVATE LINKER:-z,defs LINKER:-z,nodelete
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/operator.map)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(emberjit_cli ${cli_sources})
target_link_libraries(emberjit_cli PRIVATE emberjit m)
set_target_properties(emberjit_cli PROPERTIES OUTPUT_NAME emberjit
                      INSTALL_RPATH "$ORIGIN;$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")

if(EMBERJIT_PYTHON)
  add_subdirectory(python-bindings)
endif()
include(cmake/install.cmake)
if(EMBERJIT_TESTS)
  enable_testing()
  set(kept_bundles EJ_KEPT_BUNDLES="${PROJECT_SOURCE_DIR}/tests/bundles")
  # Each folder of tests with a CMakeLists.txt.
  file(GLOB test_lists CONFIGURE_DEPENDS tests/*/CMakeLists.txt)
  foreach(list ${test_lists})
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endif()
