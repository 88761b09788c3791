# A project of its own, built against an installed emberjit: see docs/embedding.md.
cmake_minimum_required(VERSION 3.25)
project(emberjit_examples C)

find_package(emberjit 0.1 REQUIRED)

foreach(example particles saxpy)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE emberjit::emberjit m)
endforeach()
