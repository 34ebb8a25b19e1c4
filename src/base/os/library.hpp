#pragma once

#include <string>
#include <string_view>

namespace shardwise::os {

/// A shared library that is opened on first use, so that those who never need it neither install it
/// nor wait for it. Its symbols stay private. It is never closed, since it may have started
/// threads.
class Library {
 public:
  /// `name` is a file name for the system's search, such as "libm.so.6", or an absolute path. A
  /// file of that name in the working directory is never opened. `advice` ends any error's message.
  Library(std::string name, std::string_view advice);

  /// The symbol as a pointer of that type. Throws if it is missing.
  template <class Pointer>
  [[nodiscard]] Pointer find(const char* symbol) const {
    return reinterpret_cast<Pointer>(address_of(symbol));
  }
  template <class Function>
  void bind(Function*& function, const char* symbol) const {
    function = find<Function*>(symbol);
  }

 private:
  [[nodiscard]] void* address_of(const char* symbol) const;

  std::string name_;
  std::string advice_;
  void* handle_ = nullptr;
};

/// Whether this program looks for its libraries through `$ORIGIN`, as it does in a wheel. A copy of
/// it in another folder would not find them.
bool needs_own_folder();

/// The folder of the program or the extension that this code is part of.
std::string own_folder();

}  // namespace shardwise::os
