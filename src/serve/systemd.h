#pragma once

#include <string_view>

namespace sinew::serve {

/// Sends a state such as "READY=1" to systemd, if that started the process and waits for one.
void notify_systemd(std::string_view state);

}  // namespace sinew::serve
