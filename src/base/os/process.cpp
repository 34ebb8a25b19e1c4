#include "base/os/process.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <system_error>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"

namespace shardwise::os {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr Seconds tick{0.05};
/// For a program to let go of its device, between SIGTERM and SIGKILL.
constexpr Seconds grace{1};

[[noreturn]] void fail_to(std::string_view action, int number) {
  throw Error(ErrorKind::io,
              fmt::format("cannot {}: {}.", action, std::generic_category().message(number)), {},
              number);
}

void reap(pid_t process) {
  while (::waitpid(process, nullptr, 0) == -1 && errno == EINTR) {
  }
}

/// Between `vfork` and the program, so it makes only system calls. It returns only on failure.
void become(const Launch& launch, char* const* argv, std::atomic<pid_t>& entry) {
  if (::setsid() == -1) return;
  entry = ::getpid();
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    if (::dup2(launch.output, stream) == -1 || ::fcntl(stream, F_SETFD, 0) == -1) return;
  }
  ::close(STDIN_FILENO);
  if (::open("/dev/null", O_RDONLY) == -1) return;  // NOLINT(android-cloexec-open): it is the input
  if (!launch.folder.empty() && ::chdir(launch.folder.c_str()) == -1) return;
  const struct sigaction by_default {};
  for (int number = 1; number < NSIG; ++number) ::sigaction(number, &by_default, nullptr);
  ::pthread_sigmask(SIG_SETMASK, &by_default.sa_mask, nullptr);
  ::execvp(argv[0], argv);
}

/// The child enters its own group for the guard, while it still holds the guard's lifeline. After
/// `posix_spawn` the program would be running unknown to the guard, until this thread's next turn.
/// The result is the `errno` if the program could not be run, and otherwise 0.
int spawn(const Launch& launch, char* const* argv, std::atomic<pid_t>& entry, pid_t& process) {
  // No handler may run in the child, which shares this memory.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  volatile int error = 0;
  // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork): see above
  const pid_t child = ::vfork();
  if (child == 0) {
    become(launch, argv, entry);
    error = errno;
    ::_exit(127);
  }
  // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
  if (child == -1) error = errno;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) {
    entry = 0;
    if (child != -1) reap(child);
  }
  process = child;
  return error;
}

/// Launchers such as mpirun and timeout give their children process groups of their own.
void kill_session(pid_t session) noexcept {
  ::kill(-session, SIGKILL);
  DIR* processes = ::opendir("/proc");
  if (processes == nullptr) return;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this thread's own
  while (const dirent* entry = ::readdir(processes)) {
    const auto process = static_cast<pid_t>(parse_unsigned(entry->d_name).value_or(0));
    if (process > 0 && ::getsid(process) == session) ::kill(process, SIGKILL);
  }
  ::closedir(processes);
}

/// A running program. Its session is ended before it is reaped, while the number is still its own.
class Child {
 public:
  Child(pid_t process, std::atomic<pid_t>& entry)
      : process_(process),
        entry_(entry),
        watch_(static_cast<int>(::syscall(SYS_pidfd_open, process, 0))) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    kill_session(process_);
    entry_ = 0;
    reap(process_);
    if (watch_ != -1) ::close(watch_);
  }

  /// Whether it ended within the time. Kernels before 5.3 cannot say when, and are asked often.
  bool wait(Seconds time, siginfo_t& how) const {
    for (const auto end = Clock::now() + time;;) {
      how = {};
      const int result =
          ::waitid(P_PID, static_cast<id_t>(process_), &how, WEXITED | WNOHANG | WNOWAIT);
      if (result == -1 && errno != EINTR) fail_to("wait for a process", errno);
      if (how.si_pid != 0) return true;
      const Seconds left = end - Clock::now();
      if (left <= Seconds(0)) return false;
      const timespec pause{
          0, watch_ == -1 ? 100'000 : static_cast<long>(std::min(left, tick).count() * 1e9)};
      pollfd ended{watch_, POLLIN, 0};
      ::ppoll(&ended, 1, &pause, nullptr);
    }
  }

 private:
  pid_t process_;
  std::atomic<pid_t>& entry_;
  int watch_;
};

}  // namespace

struct Children::Groups {
  /// One for each thread that there may be.
  std::array<std::atomic<pid_t>, 1024> entries;

  /// A free one, which is -1 until it has its group.
  std::atomic<pid_t>& reserve() {
    for (std::size_t i = 0;; i = (i + 1) % entries.size()) {
      if (pid_t none = 0; entries[i].compare_exchange_strong(none, -1)) return entries[i];
    }
  }
};

std::string Exit::describe() const {
  switch (kind) {
    case Kind::exited:
      return fmt::format("exited with status {}", code);
    case Kind::signalled:
      // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc's is safe for the signals that it knows
      return fmt::format("was killed by signal {} ({})", code, ::strsignal(code));
    case Kind::timed_out:
      return "timed out";
    default:
      return fmt::format("could not be started ({})", std::generic_category().message(code));
  }
}

Children::Children() {
  void* memory =
      ::mmap(nullptr, sizeof(Groups), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail_to("map memory", errno);
  groups_ = {new (memory) Groups{}, [](Groups* groups) { ::munmap(groups, sizeof(Groups)); }};
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) == -1) fail_to("make a pipe", errno);
  guard_ = ::fork();
  if (guard_ == 0) {
    // In a session of its own, so that what kills this process's group spares it.
    ::setsid();
    for (const int descriptor : {ends[1], STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
      ::close(descriptor);
    for (char none = 0; ::read(ends[0], &none, 1) == -1 && errno == EINTR;) {
    }
    for (const auto& entry : groups_->entries) {
      if (const pid_t group = entry; group > 0) kill_session(group);
    }
    ::_exit(0);
  }
  const int number = errno;
  ::close(ends[0]);
  lifeline_ = ends[1];
  if (guard_ == -1) {
    ::close(lifeline_);
    fail_to("start a process", number);
  }
}

Children::~Children() {
  ::close(lifeline_);
  reap(guard_);
}

Exit Children::run(const Launch& launch, const std::function<void()>& waiting) const {
  std::vector<std::string> words = launch.arguments;
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  std::atomic<pid_t>& entry = groups_->reserve();
  const auto start = Clock::now();
  const auto elapsed = [&] { return Seconds(Clock::now() - start).count(); };
  pid_t process = 0;
  if (const int error = spawn(launch, argv.data(), entry, process); error != 0) {
    if (error == EAGAIN || error == ENOMEM) fail_to("start a process", error);  // Not its fault.
    return {Exit::Kind::not_started, error};
  }
  const Child child(process, entry);
  siginfo_t how;
  while (!child.wait(std::min(tick, Seconds(launch.timeout_seconds - elapsed())), how)) {
    if (elapsed() >= launch.timeout_seconds) {
      ::kill(-process, SIGTERM);
      child.wait(grace, how);
      return {Exit::Kind::timed_out, 0, elapsed()};
    }
    waiting();
  }
  return {how.si_code == CLD_EXITED ? Exit::Kind::exited : Exit::Kind::signalled, how.si_status,
          elapsed()};
}

std::string find_program(const std::string& name, const std::string& folder) {
  const auto is_program = [](const std::string& path) {
    const auto found = status(path);
    return found && found->type == FileType::regular && ::access(path.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string::npos) {
    std::string path = absolute(name.starts_with('/') ? name : join(folder, name));
    if (!status(path)) fail_on(ErrorKind::not_found, path, "does not exist.");
    if (!is_program(path)) fail_on(path, "is not an executable file.");
    return path;
  }
  const char* folders = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  for (const std::string_view place : split(folders != nullptr ? folders : "/usr/bin:/bin", ':')) {
    if (std::string path = join(place, name); place.starts_with('/') && is_program(path))
      return path;
  }
  fail_on(ErrorKind::not_found, name, "is not a program on the PATH.\nFor a file, write ./{}.",
          name);
}

std::string own_executable() { return read_link("/proc/self/exe").value_or("/proc/self/exe"); }

}  // namespace shardwise::os
