set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Compilers fuse a multiply and an add where the CPU can, which would make results depend on it.
add_compile_options(-ffp-contract=off)
add_compile_options(-Wall -Wextra -Wshadow -Wnon-virtual-dtor -Woverloaded-virtual)
if(SHARDWISE_WERROR)
  add_compile_options(-Werror)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # From a precompiled header, GCC finds impossible sizes in std::string's own code.
  add_compile_options(-Wno-stringop-overflow -Wno-stringop-overread)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlaps that are not there in std::string's operator+ (GCC bug 105329).
  add_compile_options(-Wno-restrict -Wno-array-bounds)
endif()

if(SHARDWISE_SANITIZE)
  add_compile_options(-fsanitize=${SHARDWISE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SHARDWISE_SANITIZE})
endif()
if(SHARDWISE_SANITIZE MATCHES fuzzer)
  add_compile_options(-fsanitize-coverage-ignorelist=${PROJECT_SOURCE_DIR}/tests/fuzz/not_traced.txt)
endif()

# compile_in_batches(TARGET [FILE...])
# Most of a small file's time goes on the same templates as its neighbours', so a target's files are
# compiled several at a time, but for those named. Two files of one target therefore cannot have the
# same name in their anonymous namespaces.
function(compile_in_batches target)
  # Ten keep a rebuild short. A sanitizer's build is mostly made once, so it takes a folder whole.
  set(size 10)
  if(SHARDWISE_SANITIZE)
    set(size 0)
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${size})
  set_source_files_properties(${ARGN} "" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# For code in which no time is spent.
function(optimise_lightly target)
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug,None>>:-O1>)
endfunction()
