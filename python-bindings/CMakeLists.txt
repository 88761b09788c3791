# The extension module, and the package as it is installed: its Python files, the LLVM module and
# the CLI with its library, all in one folder.

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(_native MODULE WITH_SOABI ${sources})
target_link_libraries(_native PRIVATE ${all_layers} Python::NumPy)
target_link_options(_native PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/extension.map)
add_dependencies(_native emberjit_llvm)

set(where DESTINATION emberjit COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS _native emberjit emberjit_llvm emberjit_cli ${where})
install(DIRECTORY emberjit/ ${where} PATTERN __pycache__ EXCLUDE)
if(SKBUILD)
  install_licenses(DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT python EXCLUDE_FROM_ALL)
endif()
