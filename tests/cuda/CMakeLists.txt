file(GLOB double_sources CONFIGURE_DEPENDS *.c)
list(FILTER double_sources EXCLUDE REGEX "/test_[^/]*$")
add_library(cuda_double SHARED ${double_sources} ../../base/arena.c ../../base/bytes.c
            ../../base/hash.c)
# The build folder's other libraries must not find it by accident, so it has a folder of its own.
set_target_properties(cuda_double PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda-double)
set_source_files_properties(ptx_compute.c PROPERTIES COMPILE_OPTIONS -frounding-math)
target_link_libraries(cuda_double PRIVATE m Threads::Threads)
target_link_options(cuda_double PRIVATE LINKER:-z,defs)
