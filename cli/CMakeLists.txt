file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(shardwise_command ${sources})
set_target_properties(shardwise_command PROPERTIES OUTPUT_NAME shardwise)
target_link_libraries(shardwise_command PRIVATE shardwise_internal CLI11::CLI11)
compile_in_batches(shardwise_command parser.cpp)
optimise_lightly(shardwise_command)
target_precompile_headers(shardwise_command REUSE_FROM shardwise_base)
# As the precompiled header was built.
target_compile_options(shardwise_command PRIVATE -fPIC)
set_target_properties(shardwise_command PROPERTIES POSITION_INDEPENDENT_CODE OFF)

if(SKBUILD)
  # In the package, where its libraries and the plug-in are at a known distance in any installation.
  install(TARGETS shardwise_command DESTINATION shardwise)
else()
  install(TARGETS shardwise_command)
endif()
