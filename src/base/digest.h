#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace sinew {

/// A 128-bit hash, in hexadecimal. It tells contents apart and finds damage, but is no defence against forgery.
std::string digest_of(std::string_view bytes);

/// Bit by bit, so only for a few kilobytes.
std::uint32_t crc32c(std::string_view bytes);

inline std::string_view as_chars(const std::byte* bytes, std::size_t count) {
  return {reinterpret_cast<const char*>(bytes), count};
}

}  // namespace sinew
