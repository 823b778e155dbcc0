// A robot's connection in LeRobot's protocol.
#pragma once

#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/write.hpp>

#include "serve/connection.h"

namespace sinew::serve {

/// Passes a client's bytes to Zenoh's private socket, and back. Zenoh does not own the port, so that the server can
/// limit and log connections, and recognise a client of another protocol, as it does for the other protocols.
class RelayConnection final : public Connection {
 public:
  RelayConnection(WebState& state, tcp::socket socket, std::string client)
      : Connection(state, std::move(client)), outside_(std::move(socket)), inside_(state.loop) {}

  void start(const std::string& zenoh_socket) {
    join();
    inside_.async_connect(asio::local::stream_protocol::endpoint(zenoh_socket), then([this] {
                            pump(outside_, inside_, requests_);
                            pump(inside_, outside_, replies_);
                          }));
  }

  /// Zenoh closes its end once it has sent the last replies.
  void leave_when_idle() override {}

 private:
  template <class From, class To>
  void pump(From& from, To& to, std::vector<char>& buffer) {
    from.async_read_some(
        asio::buffer(buffer), then_with_size([this, &from, &to, &buffer](std::size_t size) {
          has_asked_ = has_asked_ || std::string_view(buffer.data(), size).find("lerobot/") != std::string_view::npos;
          asio::async_write(
              to, asio::buffer(buffer, size),
              then_with_size([this, &from, &to, &buffer](std::size_t /*size*/) { pump(from, to, buffer); }));
        }));
  }

  void drop() override {
    // Zenoh checks the key itself, and closes the connection without telling the server why.
    if (!has_asked_ && outside_.is_open() && !state_.service.settings.api_key.empty()) {
      state_.service.reject(Outcome::unauthorized, client_,
                            "it made no request, so its API key may be missing or wrong");
    }
    error_code ignored;
    std::ignore = outside_.close(ignored);
    std::ignore = inside_.close(ignored);
    part();
  }

  bool has_asked_ = false;  ///< Every request names a key of LeRobot's, in plain text.
  tcp::socket outside_;
  asio::local::stream_protocol::socket inside_;
  std::vector<char> requests_ = std::vector<char>(kMiB / 4);
  std::vector<char> replies_ = std::vector<char>(kMiB / 16);
};

}  // namespace sinew::serve
