# Without libFuzzer they are still declared, so that the linter knows how to compile them.
find_package(ZLIB REQUIRED)

add_library(fuzz_harness OBJECT harness.cpp)
target_link_libraries(fuzz_harness PUBLIC shardwise_internal ZLIB::ZLIB)

foreach(name npy zip safetensors torch corpus address rows settings)
  if(SHARDWISE_SANITIZE MATCHES fuzzer)
    add_executable(fuzz_${name} ${name}.cpp)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${name}.cpp)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE fuzz_harness)
  list(APPEND fuzzers fuzz_${name})
endforeach()
target_link_libraries(fuzz_rows PRIVATE nlohmann_json::nlohmann_json)
add_custom_target(fuzzers DEPENDS ${fuzzers})
