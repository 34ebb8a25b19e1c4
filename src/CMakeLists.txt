# Each folder here says which others it uses, and can include no more than those and what they use.
# To enforce that, neither src/ nor include/ is on a folder's include path. Each exports a directory
# of links, to its own sources and to its public headers.

add_library(shardwise STATIC)
add_library(shardwise::shardwise ALIAS shardwise)
target_include_directories(shardwise PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                            $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(shardwise PUBLIC cxx_std_20)

# Highway includes each vector kernel again for every instruction set. The rest have flags of their
# own, or a library that is slow to compile.
set(compiled_alone "/src/simd/|/(philox_fill|json|toml|version)\\.cpp$")

# add_folder(PATH [USES FOLDER...] [HEADERS NAME...] [LIBRARIES TARGET...] [COLD])
# HEADERS are those of include/shardwise/ that belong to it. Little time is spent in a COLD folder.
function(add_folder path)
  cmake_parse_arguments(PARSE_ARGV 1 folder COLD "" "USES;HEADERS;LIBRARIES")
  cmake_path(GET path FILENAME name)
  set(target shardwise_${name})
  set(exported ${PROJECT_BINARY_DIR}/exports/${name})
  file(REMOVE_RECURSE ${exported})
  file(MAKE_DIRECTORY ${exported}/shardwise ${exported}/tools)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${path} ${exported}/${path} SYMBOLIC)
  foreach(header ${folder_HEADERS})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include/shardwise/${header}.hpp
         ${exported}/shardwise/${header}.hpp SYMBOLIC)
  endforeach()

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${path}/*.cpp)
  add_library(${target} OBJECT ${sources})
  target_include_directories(${target} PUBLIC ${exported})
  list(TRANSFORM folder_USES PREPEND shardwise_)
  target_link_libraries(${target} PUBLIC ${folder_USES} fmt::fmt PRIVATE ${folder_LIBRARIES})
  list(FILTER sources INCLUDE REGEX "${compiled_alone}")
  compile_in_batches(${target} ${sources})
  if(folder_COLD)
    optimise_lightly(${target})
  endif()
  # Unoptimised vector code is too slow to use. Nor does it compile after the precompiled header,
  # where fmt's pragmas leave __OPTIMIZE__ defined, which selects intrinsics that need the optimiser.
  if("PkgConfig::highway" IN_LIST folder_LIBRARIES AND CMAKE_BUILD_TYPE MATCHES "^(Debug|None)$")
    target_compile_options(${target} PRIVATE -O2)
  elseif(name STREQUAL "base")
    target_precompile_headers(${target} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp)
  else()
    target_precompile_headers(${target} REUSE_FROM shardwise_base)
  endif()

  target_sources(shardwise PRIVATE $<TARGET_OBJECTS:${target}>)
  # The folder has been compiled, so the library has no use for what is only headers.
  list(FILTER folder_LIBRARIES EXCLUDE REGEX "headers$|^nlohmann_json")
  target_link_libraries(shardwise PRIVATE fmt::fmt ${folder_LIBRARIES})
endfunction()

# The core. GCC crashes if a precompiled header is less optimised than its user, so base is not COLD.
add_folder(base
           HEADERS array device device_array dtype error execution open version
           LIBRARIES nlohmann_json::nlohmann_json rapidjson_headers tomlplusplus_headers
                     utfcpp_headers Threads::Threads ${CMAKE_DL_LIBS})
add_folder(simd USES base LIBRARIES PkgConfig::highway PkgConfig::xxhash)
add_folder(random USES simd LIBRARIES PkgConfig::highway)
add_folder(storage COLD USES base LIBRARIES PkgConfig::isal PkgConfig::pugixml curl_headers)
add_folder(array USES simd storage HEADERS array_set views)
add_folder(formats COLD USES array random)
add_folder(device COLD USES base LIBRARIES opencl_headers)
add_folder(ranks COLD USES device HEADERS ranks LIBRARIES ${CMAKE_DL_LIBS})
add_folder(report COLD USES base)
add_folder(verbs USES formats ranks report HEADERS batches compare digest load save writer)

# The tools. The core knows none of them, and none knows another.
add_folder(tools/corpus USES verbs HEADERS corpus recipe)
add_folder(tools/parity USES verbs HEADERS parity)
add_folder(tools/selftest COLD USES verbs HEADERS sample)
add_folder(tools/sweep COLD USES verbs)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set_source_files_properties(simd/xxh3_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2
                                                            SKIP_PRECOMPILE_HEADERS ON)
endif()
set_source_files_properties(base/version.cpp PROPERTIES COMPILE_DEFINITIONS
                                                        SHARDWISE_VERSION="${PROJECT_VERSION}")

# The library with its private headers, for the command, the Python extension and the tests.
add_library(shardwise_internal INTERFACE)
target_include_directories(shardwise_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(shardwise_internal INTERFACE shardwise fmt::fmt)
