find_package(GTest REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/tests/cpp/gpu/")
add_executable(shardwise_tests ${sources})
target_include_directories(shardwise_tests PRIVATE .)
target_link_libraries(shardwise_tests PRIVATE shardwise_internal PkgConfig::highway GTest::gmock
                                              GTest::gtest_main ZLIB::ZLIB)
compile_in_batches(shardwise_tests)
optimise_lightly(shardwise_tests)
target_precompile_headers(shardwise_tests PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp
                          <gmock/gmock.h>)
# In parts, which `ctest --parallel` runs side by side.
foreach(part RANGE 3)
  add_test(NAME library_${part} COMMAND shardwise_tests --gtest_brief=1)
  set_tests_properties(library_${part} PROPERTIES ENVIRONMENT
                                                  "GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${part}")
endforeach()

# The linker sends the library's file calls through file_faults.cpp, so it needs no hooks of its own.
set(file_calls open close pread pwrite fsync sync_file_range posix_fadvise ftruncate fchmod flock
               fstat stat lstat readlink rename link symlink unlink mkdir mkdtemp rmdir opendir
               readdir closedir mmap munmap)
foreach(call ${file_calls})
  target_link_options(shardwise_tests PRIVATE LINKER:--wrap=${call})
endforeach()

# They see the public headers alone.
add_executable(shardwise_example ${PROJECT_SOURCE_DIR}/examples/load.cpp)
target_link_libraries(shardwise_example PRIVATE shardwise::shardwise)
add_test(NAME example COMMAND shardwise_example ${CMAKE_CURRENT_BINARY_DIR}/example_shards)
add_executable(shardwise_compare_example ${PROJECT_SOURCE_DIR}/examples/compare.cpp)
target_link_libraries(shardwise_compare_example PRIVATE shardwise::shardwise)
add_test(NAME compare_example COMMAND shardwise_compare_example)
# tests/python/ranks/test_mpi_command.py runs it under mpirun.
add_executable(shardwise_ranks_example ${PROJECT_SOURCE_DIR}/examples/ranks.cpp)
target_link_libraries(shardwise_ranks_example PRIVATE shardwise::shardwise)

add_subdirectory(gpu)
