find_package(GTest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(shardwise_tests ${sources})
target_link_libraries(shardwise_tests PRIVATE shardwise_internal PkgConfig::highway GTest::gmock
                                              GTest::gtest_main)
# The tests' own code need not be fast, and compiles much sooner this way.
target_compile_options(shardwise_tests PRIVATE -O1)
add_test(NAME shardwise_tests COMMAND shardwise_tests)
