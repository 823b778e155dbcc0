#pragma once

#include <string>

namespace sinew::serve {

/// A TCP port that is ours, but refuses connections until `listen`. So a port that is taken is known before the weights
/// load, and clients that retry on a refusal wait for a warm policy.
class Port {
 public:
  Port(const std::string& host, int number);
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port();

  int number() const { return number_; }
  bool is_ipv6() const { return is_ipv6_; }
  bool is_loopback() const { return is_loopback_; }

  /// Gives the socket away.
  int listen();

 private:
  [[noreturn]] void refuse(const char* cause) const;

  std::string host_;
  int number_;
  int socket_ = -1;
  bool is_ipv6_ = false;
  bool is_loopback_ = false;
};

}  // namespace sinew::serve
