#pragma once

#include <cstdint>

#include "base/json.hpp"

namespace shardwise::sweep {

/// How much is measured. It is fixed before the first sample, since stopping when the figures look
/// good is how false winners are made.
struct Protocol {
  std::uint64_t warmup = 1;
  std::uint64_t rounds = 12;
  std::uint64_t finalists = 3;
  std::uint64_t confirm_rounds = 20;
  /// The most that the chance of a false winner may be.
  double alpha = 0.05;
  /// A case within this share of the control is equivalent to it.
  double margin = 0.02;
  /// For the order within rounds.
  std::uint64_t seed = 0;
};

inline Json protocol_json(const Protocol& protocol) {
  return Json::Object{{"warmup", protocol.warmup},
                      {"rounds", protocol.rounds},
                      {"finalists", protocol.finalists},
                      {"confirm_rounds", protocol.confirm_rounds},
                      {"alpha", protocol.alpha},
                      {"margin", protocol.margin},
                      {"seed", protocol.seed}};
}

}  // namespace shardwise::sweep
