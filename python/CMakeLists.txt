execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# A domain of its own keeps our exception translator away from other nanobind modules.
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(shardwise_python NB_DOMAIN shardwise NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(shardwise_python PRIVATE shardwise_internal)
set_target_properties(shardwise_python PROPERTIES OUTPUT_NAME _native)
compile_in_batches(shardwise_python)
# nanobind's own sources are not written to our warnings.
target_compile_options(nanobind-static PRIVATE -w)

if(SKBUILD)
  install(TARGETS shardwise_python LIBRARY DESTINATION shardwise)
  install(FILES shardwise_launcher.py DESTINATION .)
else()
  # Beside the Python sources, so that a checkout is importable without an installation.
  set_target_properties(shardwise_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                                    ${CMAKE_CURRENT_SOURCE_DIR}/shardwise)

  # For the GPU kit: the same extension, for Python 3.11 and every later one.
  nanobind_add_module(shardwise_python_abi3 NB_DOMAIN shardwise NB_SUPPRESS_WARNINGS
                      BACKEND_MODULE nanobind_backend STABLE_ABI_VERSION 3.11 ${sources})
  target_link_libraries(shardwise_python_abi3 PRIVATE shardwise_internal)
  compile_in_batches(shardwise_python_abi3)
  set_target_properties(shardwise_python_abi3 PROPERTIES
                        OUTPUT_NAME _native EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/abi3)
endif()
