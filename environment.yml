# All that a build needs, compilers included, for those who have no root. See docs/install.md.
name: shardwise
channels:
  - conda-forge
  - nodefaults
dependencies:
  - binutils
  - cmake >=3.22
  - cxx-compiler
  - make
  - ninja
  - pkg-config

  - numpy >=1.24
  - pip
  - python >=3.10

  - cli11
  - fmt
  - isa-l
  - libhwy
  - nlohmann_json
  - opencl-headers
  - pugixml
  - rapidjson
  - tomlplusplus
  - utfcpp
  - xxhash

  # Opened at run time, for remote sources and for the tinycast recipe.
  - libcurl
  - libopenblas
