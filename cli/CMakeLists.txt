file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(shardwise_command ${sources})
set_target_properties(shardwise_command PROPERTIES OUTPUT_NAME shardwise)
target_link_libraries(shardwise_command PRIVATE shardwise_internal CLI11::CLI11)
# Nothing here is hot, and CLI11 takes three times as long to compile at -O3.
target_compile_options(shardwise_command PRIVATE -O1)

if(SKBUILD)
  install(TARGETS shardwise_command DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS shardwise_command)
endif()
