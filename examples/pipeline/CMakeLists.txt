# A project of its own, built against an installed emberjit: see docs/pipelines.md.
cmake_minimum_required(VERSION 3.25)
project(emberjit_pipeline_example C)

find_package(emberjit 0.1 REQUIRED)

add_executable(replay replay.c)
target_link_libraries(replay PRIVATE emberjit::runtime m)
