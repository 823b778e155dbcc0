#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/numbers.h"

namespace sinew::http {

/// No answer came, or it broke off.
class NetworkError : public Error {
 public:
  using Error::Error;
};

struct Response {
  long status = 0;
  std::map<std::string, std::string> headers;  ///< By lower-case name.
  std::string redirect;                        ///< An absolute URL, if the status is a redirection.

  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

/// Does not follow redirections.
Response head(const std::string& url, const std::string& token);

/// Asks for the bytes from `offset` on, and passes those of a successful answer to `receive`, with its status:
/// 206 if they start at `offset`, and 200 if at 0. Follows redirections, and shows `token` to no other host.
long get(const std::string& url, const std::string& token, Index offset,
         const std::function<void(long status, std::string_view bytes)>& receive);

/// Percent-encodes all but letters, digits, `-._~` and those in `keep`.
std::string escape(std::string_view text, std::string_view keep = "");

}  // namespace sinew::http
