# The library is static, so its user links what it links.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(fmt)
find_dependency(PkgConfig)
pkg_check_modules(highway REQUIRED QUIET IMPORTED_TARGET libhwy)
pkg_check_modules(isal REQUIRED QUIET IMPORTED_TARGET libisal)
pkg_check_modules(xxhash REQUIRED QUIET IMPORTED_TARGET libxxhash)
pkg_check_modules(pugixml REQUIRED QUIET IMPORTED_TARGET pugixml)

include(${CMAKE_CURRENT_LIST_DIR}/shardwise-targets.cmake)
