# The extension module, and the package as it is installed: its Python files, the LLVM module and
# the CLI with its library, all in one folder.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(_native MODULE WITH_SOABI ${sources})
target_link_libraries(_native PRIVATE ${all_layers} Python::NumPy)
target_link_options(_native PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/extension.map)
add_dependencies(_native emberjit_llvm)

# The stub is made from the built module, whose builtins carry the op table.
set(stub ${CMAKE_CURRENT_BINARY_DIR}/_native.pyi)
add_custom_command(
  OUTPUT ${stub}
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/stubs/generate.py $<TARGET_FILE:_native> ${stub}
  DEPENDS _native stubs/generate.py stubs/_native.pyi emberjit/__init__.py emberjit/math.py)
if(NOT EMBERJIT_SANITIZE) # Python cannot load that module unaided
  add_custom_target(stub ALL DEPENDS ${stub})
endif()

set(where DESTINATION emberjit COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS _native emberjit emberjit_llvm emberjit_onnx emberjit_cli ${where})
install(FILES ${stub} ${where})
install(DIRECTORY emberjit/ ${where} PATTERN __pycache__ EXCLUDE)
if(SKBUILD)
  install_licenses(DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT python EXCLUDE_FROM_ALL)
endif()
