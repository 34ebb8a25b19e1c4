#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/json.hpp"
#include "shardwise/execution.hpp"
#include "shardwise/ranks.hpp"

// A command is data: its name, its parameters and a function. Only parser.cpp knows the parser.

namespace shardwise::cli {

struct Parameter {
  enum class Kind {
    positional,
    optional_positional,
    option,    ///< If it is given twice, the last counts.
    repeated,  ///< Every value counts.
    pair,      ///< It takes two values.
    flag,
  };

  Kind kind;
  std::string name;  ///< "SOURCE", "--seed"
  std::string help;
  std::string placeholder{};  ///< For an option's value in the help.
};

using Kind = Parameter::Kind;

/// What the user typed, by parameter name. A flag has an empty value.
class Arguments {
 public:
  void set(const std::string& name, std::vector<std::string> values) {
    values_[name] = std::move(values);
  }
  void set_ranks(Ranks ranks) { ranks_ = std::move(ranks); }

  /// The launcher's with --mpi, and otherwise this process alone.
  [[nodiscard]] const Ranks& ranks() const { return ranks_; }
  /// All of them as one text, to compare between ranks. It leaves out those that may differ.
  [[nodiscard]] std::string summary() const;
  [[nodiscard]] bool has(const std::string& name) const { return values_.contains(name); }
  /// Of a parameter that is required.
  [[nodiscard]] const std::string& at(const std::string& name) const {
    return values_.at(name).back();
  }
  /// Of a repeated option or a pair. Empty if it was not given.
  [[nodiscard]] std::vector<std::string> all(const std::string& name) const;
  [[nodiscard]] std::optional<std::string> text(const std::string& name) const;
  [[nodiscard]] std::optional<std::uint64_t> number(const std::string& name,
                                                    std::uint64_t least = 0) const;
  /// Finite and not negative.
  [[nodiscard]] std::optional<double> real(const std::string& name) const;
  /// A list with commas. Empty if the parameter was not given.
  [[nodiscard]] std::vector<std::uint64_t> numbers(const std::string& name) const;

 private:
  std::map<std::string, std::vector<std::string>> values_;
  Ranks ranks_;
};

struct Outcome {
  Json::Object json;
  std::string text;
  /// False if a check failed.
  bool passed = true;
  std::vector<std::string> warnings{};
  /// What failed, for standard error.
  std::optional<std::string> failure{};
  /// A JSON object that the library has worded, device keys included, and that `json` extends. It
  /// stays text because a tree of a large comparison would take ten times the memory.
  std::string report{};
};

/// What --mpi does to a command.
enum class Spread { refused, root_alone, all_ranks };

struct Command {
  std::string name;  ///< Two words make it one of a group: "corpus build".
  std::string summary;
  std::vector<std::string> examples;
  std::vector<Parameter> parameters;
  std::function<Outcome(const Arguments&, const Execution&)> run;
  /// Any other command refuses every back end but cpu.
  bool runs_on_devices = false;
  /// Of the ranks' outcomes, only the root's counts.
  Spread spread = Spread::refused;
  /// It is for shardwise's own use, and is left out of the help.
  bool is_hidden = false;
};

Command demo_command();
void add_array_commands(std::vector<Command>& commands);
void add_sample_commands(std::vector<Command>& commands);
void add_corpus_commands(std::vector<Command>& commands);
void add_device_commands(std::vector<Command>& commands);
void add_compare_commands(std::vector<Command>& commands);
void add_sweep_commands(std::vector<Command>& commands);

struct Invocation {
  const Command* command;
  Arguments arguments;
};

/// The command to run, or the help or version to print. Throws on bad usage.
std::variant<Invocation, std::string> parse(std::span<const Command> commands, int argc,
                                            const char* const* argv);

}  // namespace shardwise::cli
