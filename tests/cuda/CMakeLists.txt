file(GLOB double_sources CONFIGURE_DEPENDS *.c)
list(FILTER double_sources EXCLUDE REGEX "/test_[^/]*$")
add_library(cuda_double SHARED ${double_sources} ../../base/arena.c ../../base/bytes.c
            ../../base/diag.c ../../base/hash.c ../../base/heap.c)
# The build folder's other libraries must not find it by accident, so it has a folder of its own.
set_target_properties(cuda_double PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda-double)
set_source_files_properties(ptx_compute.c PROPERTIES COMPILE_OPTIONS -frounding-math)
target_link_libraries(cuda_double PRIVATE m Threads::Threads)
target_link_options(cuda_double PRIVATE LINKER:-z,defs)

find_library(CRITERION_LIBRARY criterion REQUIRED)
add_executable(cuda_double_tests test_double.c test_c_api.c test_pipeline.c ../../base/bytes.c
               ../../base/arena.c ../../base/heap.c ../../base/diag.c)
target_compile_definitions(cuda_double_tests PRIVATE ${kept_bundles})
target_link_libraries(cuda_double_tests PRIVATE cuda_double emberjit m ${CRITERION_LIBRARY})
# Criterion finds its tests in sections that nothing refers to. An RPATH, unlike a RUNPATH, comes
# before a real driver on LD_LIBRARY_PATH.
target_link_options(cuda_double_tests PRIVATE LINKER:--no-gc-sections LINKER:--disable-new-dtags)
add_test(NAME cuda_double COMMAND cuda_double_tests)
set_tests_properties(cuda_double PROPERTIES FAIL_REGULAR_EXPRESSION "Tested: 0 ")
