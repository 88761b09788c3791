# The C tests on a runner that ThreadSanitizer can start. Every build compiles the runner; only
# `make test-threads`, whose flags turn the sanitizer on, asks for the program.
add_library(thread_test_runner OBJECT runner.c)

option(EMBERJIT_THREAD_TESTS "Link the C tests with a runner for ThreadSanitizer" OFF)
if(EMBERJIT_THREAD_TESTS)
  file(GLOB test_sources CONFIGURE_DEPENDS ../c/*/*.c)
  add_executable(thread_tests ${test_sources})
  target_include_directories(thread_tests BEFORE PRIVATE .)
  target_compile_definitions(thread_tests PRIVATE ${kept_bundles})
  target_compile_options(thread_tests PRIVATE -Wno-unused-variable -Wno-unused-parameter)
  target_link_libraries(thread_tests PRIVATE thread_test_runner ${all_layers})
  set_target_properties(thread_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                        ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  add_dependencies(thread_tests emberjit_llvm)
endif()
