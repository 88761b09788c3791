find_library(CRITERION_LIBRARY criterion)
require(CRITERION_LIBRARY "Criterion" libcriterion-dev)

file(GLOB test_sources CONFIGURE_DEPENDS */*.c)
add_executable(emberjit_tests ${test_sources})
target_link_libraries(emberjit_tests PRIVATE ${all_layers} ${CRITERION_LIBRARY})
target_compile_definitions(emberjit_tests PRIVATE ${kept_bundles})
# Nothing refers to the sections in which Criterion finds its tests.
target_link_options(emberjit_tests PRIVATE LINKER:--no-gc-sections)
# It holds the jit layer, which looks for the LLVM module in its own folder.
set_target_properties(emberjit_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                      ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
add_dependencies(emberjit_tests emberjit_llvm)
add_test(NAME criterion COMMAND emberjit_tests)
set_tests_properties(criterion PROPERTIES FAIL_REGULAR_EXPRESSION "Tested: 0 ")

file(GLOB example_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/c/*.c)
foreach(source ${example_sources})
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE emberjit m)
endforeach()
