#pragma once

#include "shardwise/array.hpp"
#include "shardwise/digest.hpp"
#include "shardwise/dtype.hpp"
#include "shardwise/error.hpp"
#include "shardwise/execution.hpp"
#include "shardwise/load.hpp"
#include "shardwise/open.hpp"
#include "shardwise/sample.hpp"
#include "shardwise/save.hpp"
#include "shardwise/version.hpp"
#include "shardwise/views.hpp"
