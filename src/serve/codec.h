// msgpack, with NumPy's arrays in the three forms that clients give them.
#pragma once

#include "formats/message.h"

namespace sinew::serve {

enum class ArrayForm : std::uint8_t {
  openpi,
  npy,            ///< Isaac-GR00T's first: a whole .npy file.
  msgpack_numpy,  ///< Its second.
};

struct Decoded {
  Message message;
  std::optional<ArrayForm> form;  ///< Of its arrays, if it has any.
};

/// The result points into `bytes`. Refuses what is past Message's limits as soon as it is declared.
Decoded decode(std::string_view bytes);

std::string encode(const Message& message, ArrayForm form);

}  // namespace sinew::serve
