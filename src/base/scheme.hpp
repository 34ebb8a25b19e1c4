#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace shardwise {

/// "http", "https", "hf" or "s3", if the text begins with that in any case and then "://". Empty
/// for any other text, which is a path.
std::string_view scheme_of(std::string_view text);

inline bool is_address(std::string_view text) { return !scheme_of(text).empty(); }

/// Whether a path was probably meant as an address: " https://host/a", or the "s3:/bucket/a" that
/// Python's `Path` makes.
bool resembles_address(std::string_view path);

/// The length of "USER:PASSWORD@" at the start of what follows "://", even if the password holds an
/// unescaped slash. "NAME:123/a@b" can be read both ways, and is taken to hold a password unless
/// NAME is localhost or an IP address.
std::size_t user_length(std::string_view rest);
/// What is shown for those characters: nothing, unless they may have been a host and a path. Then
/// it is a mark, so that the rest cannot pass for the address.
std::string_view in_place_of_user(std::string_view user);

/// Any text, less the passwords and queries of the addresses in it, which may be mistyped.
std::string without_secrets(std::string_view text);

}  // namespace shardwise
