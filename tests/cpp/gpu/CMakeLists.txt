# What can be checked of the cuda and rocm back ends without a GPU.

# Runtimes that LD_LIBRARY_PATH puts in the place of the real ones.
set(fakes ${PROJECT_BINARY_DIR}/fake_gpu)
add_library(fake_gpu OBJECT fake_gpu.cpp)
target_include_directories(fake_gpu PUBLIC ${PROJECT_SOURCE_DIR}/src)
function(add_fake name library)
  add_library(${name} MODULE ${name}.cpp)
  target_link_libraries(${name} PRIVATE fake_gpu)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${fakes} OUTPUT_NAME ${library}
                                           PREFIX "" SUFFIX "")
endfunction()
add_fake(fake_cuda libcuda.so.1)
add_fake(fake_hip libamdhip64.so.7)
add_fake(fake_hiprtc libhiprtc.so.7)
add_custom_command(TARGET fake_cuda POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E create_symlink libcuda.so.1 ${fakes}/libnvrtc.so.13)

# Apart from the other tests, since a process can load the fakes or the real libraries, not both.
add_executable(shardwise_gpu_tests compilers_test.cpp headers_test.cpp sharing_test.cpp)
target_link_libraries(shardwise_gpu_tests PRIVATE shardwise_internal GTest::gmock GTest::gtest_main)
target_compile_options(shardwise_gpu_tests PRIVATE -O0)
add_dependencies(shardwise_gpu_tests fake_cuda fake_hip fake_hiprtc)
add_test(NAME gpu_toolkits COMMAND shardwise_gpu_tests --gtest_filter=-*Sharing*)
add_test(NAME gpu_sharing COMMAND shardwise_gpu_tests --gtest_filter=*Sharing*)
set_tests_properties(gpu_sharing PROPERTIES ENVIRONMENT "LD_LIBRARY_PATH=${fakes};FAKE_GPU_DEVICES=2")

find_path(CUDA_HEADERS nvrtc.h HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
          PATH_SUFFIXES include)
find_path(HIP_HEADERS hip/hiprtc.h HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES include)
foreach(vendor CUDA HIP)
  if(EXISTS ${${vendor}_HEADERS})
    target_include_directories(shardwise_gpu_tests SYSTEM PRIVATE ${${vendor}_HEADERS})
    set_property(SOURCE headers_test.cpp APPEND PROPERTY COMPILE_DEFINITIONS HAS_${vendor}_HEADERS)
  endif()
endforeach()
