#pragma once

#include <span>
#include <string>
#include <variant>

#include "command.hpp"

namespace shardwise::cli {

struct Invocation {
  const Command* command;
  Arguments arguments;
};

/// The command to run, or the help or version to print. Throws on bad usage.
std::variant<Invocation, std::string> parse(std::span<const Command> commands, int argc,
                                            const char* const* argv);

}  // namespace shardwise::cli
