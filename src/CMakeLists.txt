# Each folder here is a layer that may include only itself and the layers declared before it. To
# enforce that, src/ is on nobody's include path: a layer exports a folder that holds one link, to
# its own sources, and inherits the folders of the layers below.

add_library(shardwise STATIC)
add_library(shardwise::shardwise ALIAS shardwise)
target_include_directories(shardwise PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                            $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(shardwise PUBLIC cxx_std_20)

set(layer_below "")
# Highway includes each vector kernel again for every instruction set. The rest have flags of their
# own, or a library that is slow to compile.
set(compiled_alone "/kernels/|/(philox_fill|json|toml|version)\\.cpp$")

# add_layer(NAME [LIBRARY...])
macro(add_layer name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  set(exported ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${exported})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${exported}/${name} SYMBOLIC)

  add_library(shardwise_${name} OBJECT ${sources})
  target_include_directories(shardwise_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${exported})
  target_link_libraries(shardwise_${name} PUBLIC ${layer_below} fmt::fmt PRIVATE ${ARGN})
  set(alone ${sources})
  list(FILTER alone INCLUDE REGEX "${compiled_alone}")
  compile_in_batches(shardwise_${name} ${alone})
  target_sources(shardwise PRIVATE $<TARGET_OBJECTS:shardwise_${name}>)
  # The layer has been compiled, so the library has no use for what is only headers.
  set(linked ${ARGN})
  list(FILTER linked EXCLUDE REGEX "headers$|^nlohmann_json")
  target_link_libraries(shardwise PRIVATE fmt::fmt ${linked})
  set(layer_below shardwise_${name})
  # Unoptimised vector code is too slow to use. Nor does it compile after the precompiled header,
  # where fmt's pragmas leave __OPTIMIZE__ defined, which selects intrinsics that need the optimiser.
  if("PkgConfig::highway" IN_LIST linked AND CMAKE_BUILD_TYPE MATCHES "^(Debug|None)$")
    target_compile_options(shardwise_${name} PRIVATE -O2)
  elseif(NOT ${name} STREQUAL "core")
    target_precompile_headers(shardwise_${name} REUSE_FROM shardwise_core)
  endif()
endmacro()

add_layer(core nlohmann_json::nlohmann_json tomlplusplus::headers)
target_precompile_headers(shardwise_core PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp)
add_layer(os Threads::Threads ${CMAKE_DL_LIBS})
add_layer(kernels PkgConfig::highway PkgConfig::xxhash)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set_source_files_properties(kernels/xxh3_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2
                                                               SKIP_PRECOMPILE_HEADERS ON)
endif()
add_layer(random PkgConfig::highway)
add_layer(io PkgConfig::isal)
add_layer(remote curl_headers)
add_layer(device opencl_headers)
add_layer(ranks ${CMAKE_DL_LIBS})
add_layer(views)
add_layer(format)
add_layer(transfer)
add_layer(compare)
add_layer(synth)
add_layer(tinycast)
add_layer(corpus)
add_layer(sweep)
add_layer(mlp PkgConfig::highway)
add_layer(api)
foreach(name remote device ranks sweep api)
  optimise_lightly(shardwise_${name})
endforeach()

set_source_files_properties(core/version.cpp PROPERTIES COMPILE_DEFINITIONS
                                                        SHARDWISE_VERSION="${PROJECT_VERSION}")

# The library with its private headers, for the command, the Python extension and the tests.
add_library(shardwise_internal INTERFACE)
target_include_directories(shardwise_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(shardwise_internal INTERFACE shardwise fmt::fmt)
