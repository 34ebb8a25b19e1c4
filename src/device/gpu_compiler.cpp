#include "device/gpu_compiler.hpp"

#include <memory>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "device/dialect.hpp"

namespace shardwise::device::gpu {
namespace {

/// Empty if either call fails.
std::string fetch(void* program, Status (*get_size)(void*, std::size_t*),
                  Status (*get)(void*, char*)) {
  std::size_t size = 0;
  if (get_size(program, &size) != success || size == 0) return "";
  std::string bytes(size, '\0');
  return get(program, bytes.data()) == success ? bytes : "";
}

}  // namespace

Compiled run_compiler(const CompilerCalls& calls, const Source& source,
                      const std::vector<std::string>& options) {
  const std::string text = std::string(cuda_prelude).append(source.text);
  const std::string file = source.entry + ".cu";
  std::vector<const char*> words;
  words.reserve(options.size());
  for (const std::string& option : options) words.push_back(option.c_str());

  Compiled compiled;
  void* program = nullptr;
  Status status = calls.create_program(&program, text.c_str(), file.c_str(), 0, nullptr, nullptr);
  if (status == success) {
    const std::unique_ptr<void*, Status (*)(void**)> owned(&program, calls.destroy_program);
    status = calls.compile_program(program, static_cast<int>(words.size()), words.data());
    compiled.log = fetch(program, calls.get_log_size, calls.get_log);
    std::erase(compiled.log, '\0');
    if (status == success) compiled.code = fetch(program, calls.get_code_size, calls.get_code);
  }
  if (compiled.code.empty()) {
    fail_on(ErrorKind::io, source.label, "cannot compile the kernel {} (status {}):\n{}",
            source.entry, status, trim(compiled.log));
  }
  return compiled;
}

}  // namespace shardwise::device::gpu
