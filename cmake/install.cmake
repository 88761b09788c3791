# Installs the C library and the CLI, as the component `library`. A wheel holds none of this.
if(SKBUILD)
  return()
endif()

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/emberjit)

foreach(library emberjit emberjit_runtime)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()

install(TARGETS emberjit emberjit_runtime EXPORT emberjit COMPONENT library)
install(TARGETS emberjit_llvm emberjit_onnx DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT library)
install(TARGETS emberjit_cli COMPONENT library)
install(DIRECTORY include/emberjit TYPE INCLUDE COMPONENT library)
install(FILES LICENSE TYPE DOC COMPONENT library)
install_licenses(DESTINATION ${CMAKE_INSTALL_DOCDIR}/licenses COMPONENT library)

# The libraries link their dependencies privately, so the exported targets are the whole package.
install(EXPORT emberjit NAMESPACE emberjit:: FILE emberjit-config.cmake DESTINATION ${package_dir}
        COMPONENT library)
write_basic_package_version_file(emberjit-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/emberjit-config-version.cmake DESTINATION ${package_dir}
        COMPONENT library)

# Relative to the .pc file, so that the prefix can be chosen at install time.
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(name emberjit emberjit-runtime)
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
          COMPONENT library)
endforeach()
