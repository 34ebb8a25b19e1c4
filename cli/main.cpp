#include <algorithm>
#include <csignal>
#include <cstdio>
#include <new>

#include "base/fail.hpp"
#include "base/os/progress_bar.hpp"
#include "base/scheme.hpp"
#include "base/text.hpp"
#include "common.hpp"
#include "formats/place.hpp"
#include "ranks/collective.hpp"
#include "ranks/placement.hpp"

namespace shardwise::cli {
namespace {

constexpr int status_check_failed = 1;
constexpr int status_error = 2;
constexpr int status_unavailable = 3;

volatile std::sig_atomic_t caught_signal = 0;

/// With several ranks, only the first prints.
bool is_root = true;

/// The command line.
std::span<char*> words;

struct Interrupted {};

/// A command may repeat what was typed, also as a JSON string. Other text in a report is the user's
/// data, and stays as it is.
std::string without_typed_secrets(std::string text) {
  const auto escaped = [](const std::string& word) {
    const std::string quoted = Json(word).dump();
    return quoted.substr(1, quoted.size() - 2);
  };
  for (std::string word : words) {
    if (word.starts_with("--")) word.erase(0, word.find('=') + 1);
    const std::string safe = shown(word);
    if (safe.size() >= word.size()) continue;
    for (const auto& [from, to] : {std::pair{escaped(word), escaped(safe)}, {word, safe}}) {
      for (auto at = text.find(from); at != std::string::npos;
           at = text.find(from, at + to.size())) {
        text.replace(at, from.size(), to);
      }
    }
  }
  return text;
}

std::string safe_message(std::string_view message) {
  return without_secrets(without_typed_secrets(std::string(message)));
}

/// The first signal unwinds the work, so that nothing is left half staged. A second one kills.
void catch_signals() {
  struct sigaction action {};
  action.sa_handler = [](int number) { caught_signal = number; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited {};
    ::sigaction(number, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) ::sigaction(number, &action, nullptr);  // Keep nohup's.
  }
  std::signal(SIGXFSZ, SIG_IGN);  // Get an error that can be reported instead.
}

/// Lines after the first line up under it.
void complain(std::string_view label, std::string_view message) {
  if (!is_root) return;
  std::string text;
  const std::string safe = safe_message(message);
  for (const std::string_view line : split(safe, '\n')) {
    text += text.empty() ? fmt::format("{}: ", label) : std::string(label.size() + 2, ' ');
    text += printable(line) + '\n';  // A file's name may hold anything.
  }
  std::fwrite(text.data(), 1, text.size(), stderr);
}

void print(std::string_view text) {
  if (!is_root) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error(ErrorKind::io, "cannot write to standard output.");
  }
}

Outcome execute(const Invocation& invocation) {
  const Ranks& ranks = invocation.arguments.ranks();
  os::ProgressBar bar;
  const auto on_progress = [&](const Progress& progress) {
    if (caught_signal != 0) throw Interrupted{};
    if (is_root) bar(progress);
  };
  const std::uint64_t threads = invocation.arguments.number("--threads", 1).value_or(0);
  const Command& command = *invocation.command;
  if (invocation.arguments.has("--mpi")) {
    ranks::require_same(ranks, "commands", command.name + " " + invocation.arguments.summary());
    if (command.spread == Spread::refused) fail("`{}` does not take --mpi.", command.name);
  }
  const Device device = chosen_device(invocation.arguments);
  if (!command.runs_on_devices && device.backend() != Backend::cpu) {
    fail("`{}` runs on the cpu back end alone, so it cannot use {}.", command.name, device.label());
  }
  ranks::require_same(ranks, "back ends", std::string(backend_name(device.backend())));
  if (!is_root && command.spread == Spread::root_alone) return {};
  const Execution execution{static_cast<unsigned>(std::min<std::uint64_t>(threads, 65536)),
                            on_progress};
  Outcome outcome = command.run(invocation.arguments, execution);
  if (invocation.arguments.has("--mpi") &&
      std::ranges::count(outcome.json, "ranks", &Json::Object::value_type::first) == 0) {
    outcome.json.emplace_back("ranks", ranks.size());
  }
  if (!command.runs_on_devices && outcome.report.empty())
    outcome.json = host_json(std::move(outcome.json));
  return outcome;
}

std::string json_of(Outcome outcome) {
  if (outcome.report.empty()) return Json(std::move(outcome.json)).dump();
  outcome.report.pop_back();
  for (const auto& [key, value] : outcome.json) {
    outcome.report += fmt::format(", {}: {}", Json(key).dump(), value.dump());
  }
  return std::move(outcome.report) + '}';
}

void show(Outcome outcome, bool as_json) {
  for (const std::string& warning : outcome.warnings) complain("warning", warning);
  if (outcome.failure) complain("error", *outcome.failure);
  print(without_typed_secrets(as_json ? json_of(std::move(outcome)) + '\n' : outcome.text));
}

Ranks join_ranks(const Arguments& arguments) {
  if (arguments.has("--mpi")) return Ranks::world();
  if (const auto launch = ranks::launch(); launch && launch->rank == 0) {
    complain("warning",
             fmt::format("the launcher started {} ranks, and without --mpi each does all the work.",
                         launch->size));
  }
  return {};
}

int run(int argc, const char* const* argv) {
  std::vector commands{demo_command()};
  for (const auto add : {add_array_commands, add_sample_commands, add_corpus_commands,
                         add_device_commands, add_compare_commands, add_sweep_commands}) {
    add(commands);
  }
  auto parsed = parse(commands, argc, argv);
  if (const auto* help = std::get_if<std::string>(&parsed)) {
    print(*help);
    return 0;
  }
  auto& invocation = std::get<Invocation>(parsed);
  const Ranks ranks = join_ranks(invocation.arguments);
  invocation.arguments.set_ranks(ranks);
  is_root = ranks::is_root(ranks);
  catch_signals();
  Outcome outcome;
  bool passed = false;
  ranks::together(ranks, [&] {
    outcome = execute(invocation);
    passed = !ranks::broadcast(ranks, outcome.passed ? "passed" : "").empty();
  });
  show(std::move(outcome), invocation.arguments.has("--json"));
  return passed ? 0 : status_check_failed;
}

int report_error(std::string_view message) {
  complain("error", message);
  if (is_root && std::ranges::find(words, std::string_view("--json")) != words.end()) {
    std::puts(Json(Json::Object{{"error", safe_message(message)}}).dump().c_str());
    std::fflush(stdout);  // Before any other rank can exit, and have the launcher end this one.
  }
  return status_error;
}

}  // namespace
}  // namespace shardwise::cli

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only if reporting fails
  namespace cli = shardwise::cli;
  cli::words = {argv, static_cast<std::size_t>(argc)};
  int status = cli::status_error;
  try {
    status = cli::run(argc, argv);
  } catch (const cli::Interrupted&) {
    cli::complain("error", "interrupted.");
  } catch (const shardwise::Error& error) {
    status = cli::report_error(error.what());
    if (error.kind() == shardwise::ErrorKind::backend_unavailable) status = cli::status_unavailable;
  } catch (const std::bad_alloc&) {
    status = cli::report_error("out of memory.");
  } catch (const std::exception& error) {
    status = cli::report_error(error.what());
  }
  // Die of the signal, so that a shell knows to stop its loop.
  if (cli::caught_signal != 0) std::raise(cli::caught_signal);
  return status;
}
