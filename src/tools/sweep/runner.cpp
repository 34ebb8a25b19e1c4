#include "tools/sweep/runner.hpp"

#include <charconv>
#include <cmath>
#include <cstring>

#include "base/arithmetic.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"

namespace shardwise::sweep {
namespace {

/// Only the end of a longer log is searched.
constexpr std::uint64_t most_printed = 64 * MiB;

bool is_in_word(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '-' ||
         c == '.';
}

std::optional<double> number_after(std::string_view rest, bool is_quoted) {
  const auto skip_blanks = [&] {
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t"), rest.size()));
  };
  skip_blanks();
  if (!rest.starts_with(is_quoted ? ':' : '=')) return std::nullopt;
  rest.remove_prefix(1);
  skip_blanks();
  if (rest.starts_with('+')) rest.remove_prefix(1);
  double value = NAN;
  const char* end = std::from_chars(rest.data(), rest.data() + rest.size(), value).ptr;
  rest.remove_prefix(static_cast<std::size_t>(end - rest.data()));
  // 1,234 is not 1, and 12us is not to be set against 3ms.
  const bool goes_on =
      !rest.empty() &&
      ((is_in_word(rest[0]) && rest[0] != '.') || (rest[0] & 0x80) != 0 ||
       (rest.size() > 1 && std::strchr(",.:", rest[0]) != nullptr && is_digit(rest[1])));
  return goes_on ? NAN : value;
}

void remove_output(const std::string& output, const std::string& own_folder) {
  const auto found = os::status(output);
  if (!found || found->type != os::FileType::folder) {
    os::remove_file(output);
    return;
  }
  if (!output.starts_with(own_folder + '/') ||
      output.find("/..", own_folder.size()) != std::string::npos || os::read_link(output)) {
    fail_on(output,
            "is a folder, which is emptied before each sample, so it must be within {{dir}}.");
  }
  for (const std::string& name : os::list_files(output)) os::remove_file(os::join(output, name));
}

std::string last_line(std::string_view text) {
  text = trim(text);
  return printable(text.substr(text.rfind('\n') + 1).substr(0, 300));
}

}  // namespace

std::optional<double> find_number(std::string_view text, std::string_view name) {
  for (std::size_t at = text.rfind(name); at != std::string_view::npos;
       at = at == 0 ? std::string_view::npos : text.rfind(name, at - 1)) {
    if (at > 0 && is_in_word(text[at - 1])) continue;
    const std::string_view rest = text.substr(at + name.size());
    const bool is_quoted = at > 0 && text[at - 1] == '"' && rest.starts_with('"');
    if (const auto value = number_after(rest.substr(is_quoted ? 1 : 0), is_quoted)) return value;
  }
  return std::nullopt;
}

Runner::Ran Runner::run(const Argv& command, std::string log) const {
  // A new file, so that nothing that escaped an earlier sample can write into this one's.
  const auto permissions = os::permissions_of(log);
  os::remove_file(log);
  const os::File output = os::File::create(log);
  if (permissions) os::give(output, *permissions);
  Ran ran{children_.run({command, cohort_.folder, output.descriptor(), timeout_}, waiting_),
          {},
          std::move(log)};
  const os::File file = os::File::open(ran.log);
  const std::uint64_t size = file.status().identity.size;
  ran.printed.resize(std::min(size, most_printed));
  ran.printed.resize(
      file.read_at(size - ran.printed.size(), std::as_writable_bytes(std::span(ran.printed))));
  // It stays as it was printed, since a check may read it.
  if (secrets_.are_in(ran.printed)) os::make_private(ran.log);
  return ran;
}

Status Runner::status_of(const Ran& ran) const {
  if (ran.exit.kind != os::Exit::Kind::exited) return Status::crashed;
  if (ran.exit.code == cohort_.rejected_status) return Status::rejected;
  return ran.exit.code == cohort_.wrong_status ? Status::wrong : Status::crashed;
}

Attempt Runner::failure_of(const Ran& ran, std::string_view what, Status otherwise) const {
  if (ran.exit.kind == os::Exit::Kind::timed_out) {
    return {Status::timed_out, 0, fmt::format("{} took over {} s", what, timeout_)};
  }
  const std::string said = last_line(secrets_.removed_from(ran.printed));
  return {otherwise, 0,
          fmt::format("{} {}{}{}", what, ran.exit.describe(), said.empty() ? "" : ": ", said)};
}

Attempt Runner::prepare(const Argv& command, const std::string& folder) const {
  if (command.empty()) return {};
  const Ran ran = run(command, os::join(folder, prepare_log));
  return ran.exit.succeeded() ? Attempt() : failure_of(ran, "the preparation", status_of(ran));
}

Attempt Runner::sample(const Steps& steps, const std::string& folder) const {
  for (const std::string& output : steps.outputs) remove_output(output, folder);
  Ran measured = run(steps.measure, os::join(folder, sample_log));
  if (!measured.exit.succeeded()) return failure_of(measured, "the command", status_of(measured));
  if (!steps.report.empty()) {
    const Ran reported = run(steps.report, os::join(folder, report_log));
    if (!reported.exit.succeeded()) return failure_of(reported, "the report", Status::crashed);
    measured.printed.append("\n").append(reported.printed);
  }
  if (!steps.check.empty()) {
    const Ran checked = run(steps.check, os::join(folder, check_log));
    const bool has_judged = checked.exit.kind == os::Exit::Kind::exited;
    if (!checked.exit.succeeded()) {
      return failure_of(checked, "the check", has_judged ? Status::wrong : Status::crashed);
    }
  }
  if (auto reason = steps.inspect ? steps.inspect(measured.printed) : std::nullopt) {
    return {Status::wrong, 0, secrets_.removed_from(*reason)};
  }

  const auto value = cohort_.metric == "wall" ? measured.exit.seconds
                                              : find_number(measured.printed, cohort_.metric);
  if (!value) return {Status::crashed, 0, fmt::format("it printed no {}=NUMBER", cohort_.metric)};
  if (!std::isfinite(*value) || *value <= 0) {
    return {Status::crashed, 0,
            fmt::format("its {} is not a plain, finite number above 0", cohort_.metric)};
  }
  Attempt attempt{Status::passed, *value};
  for (const std::string& name : cohort_.counters) {
    const auto count = find_number(measured.printed, name);
    if (count && std::isfinite(*count)) attempt.counters[name] = *count;
  }
  return attempt;
}

}  // namespace shardwise::sweep
