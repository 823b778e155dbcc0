// Encodes and decodes msgpack, with NumPy arrays in the four encodings that clients use.
#pragma once

#include "formats/message.h"

namespace sinew::serve {

enum class ArrayForm : std::uint8_t {
  openpi,
  npy,            ///< Isaac-GR00T's older encoding, which is a whole .npy file.
  msgpack_numpy,  ///< Isaac-GR00T's newer encoding.
  lerobot,
};

struct Decoded {
  Message message;
  std::optional<ArrayForm> form;  ///< The encoding of the message's arrays, if it has any.
};

/// The result points into `bytes`. Throws Error as soon as a declared size exceeds Message's limits.
Decoded decode(std::string_view bytes);

std::string encode(const Message& message, ArrayForm form);

}  // namespace sinew::serve
