# A conda compiler has a C library of its own, so the system's headers must not be found first.
set(conda_prefix "$ENV{CONDA_PREFIX}")
cmake_path(IS_PREFIX conda_prefix "${CMAKE_CXX_COMPILER}" is_conda_compiler)
if(conda_prefix AND is_conda_compiler)
  list(APPEND CMAKE_PREFIX_PATH ${conda_prefix})
endif()

# Everything is looked for before anything is reported, so that one installation is enough.
set(missing_debian "")
set(missing_conda "")
macro(require found debian conda)
  if(NOT ${found})
    string(APPEND missing_debian " ${debian}")
    string(APPEND missing_conda " ${conda}")
  endif()
endmacro()

find_package(Threads REQUIRED)
find_package(fmt QUIET)
require(fmt_FOUND libfmt-dev fmt)
find_package(nlohmann_json QUIET)
require(nlohmann_json_FOUND nlohmann-json3-dev nlohmann_json)
find_package(CLI11 QUIET)
require(CLI11_FOUND libcli11-dev cli11)

find_package(PkgConfig QUIET)
require(PKG_CONFIG_FOUND pkg-config pkg-config)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(highway QUIET IMPORTED_TARGET libhwy)
  pkg_check_modules(isal QUIET IMPORTED_TARGET libisal)
  pkg_check_modules(xxhash QUIET IMPORTED_TARGET libxxhash)
  pkg_check_modules(pugixml QUIET IMPORTED_TARGET pugixml)
endif()
require(highway_FOUND libhwy-dev libhwy)
require(isal_FOUND libisal-dev isa-l)
require(xxhash_FOUND libxxhash-dev xxhash)
require(pugixml_FOUND libpugixml-dev pugixml)

# Makes the target NAME_headers, for a library of which the build needs only the headers.
macro(require_headers name header debian conda)
  string(TOUPPER ${name}_INCLUDE_DIR folder)
  find_path(${folder} ${header} ${ARGN})
  require(${folder} ${debian} ${conda})
  add_library(${name}_headers INTERFACE IMPORTED)
  target_include_directories(${name}_headers INTERFACE ${${folder}})
endmacro()

require_headers(rapidjson rapidjson/reader.h rapidjson-dev rapidjson)
require_headers(utfcpp utf8.h libutfcpp-dev utfcpp PATH_SUFFIXES utf8cpp)
# Debian's own target for toml++ would add a shared library to every user.
require_headers(tomlplusplus toml++/toml.h libtomlplusplus-dev tomlplusplus)
# These two libraries are opened on first use.
require_headers(opencl CL/cl.h opencl-c-headers opencl-headers)
require_headers(curl curl/curl.h libcurl4-openssl-dev libcurl)

if(SHARDWISE_PYTHON)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  require(Python_FOUND python3-dev python)
endif()

if(missing_debian)
  message(FATAL_ERROR "shardwise cannot be built until these packages are installed.\n"
                      "  Debian or Ubuntu: apt-get install${missing_debian}\n"
                      "  Without root: conda install -c conda-forge cxx-compiler${missing_conda}\n"
                      "See docs/install.md.")
endif()

# <fmt/core.h> is the cheapest header that has fmt::format, but the latest releases must be asked.
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  target_compile_definitions(fmt::fmt INTERFACE FMT_DEPRECATED_HEAVY_CORE)
endif()
