#pragma once

// All that takes `LoadSettings`.

#include "shardwise/device_array.hpp"
#include "shardwise/load.hpp"
#include "shardwise/sample.hpp"
