// One HTTP request: the health check, the metrics, or the start of a WebSocket.
#pragma once

#include "serve/websocket.h"

namespace sinew::serve {

/// This many clients may be connected before they have said what they want.
constexpr std::size_t kMaxVisitors = 256;

class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
 public:
  HttpConnection(WebState& state, tcp::socket socket, std::string client, bool takes_robots)
      : state_(state), stream_(std::move(socket)), takes_robots_(takes_robots), client_(std::move(client)) {}

  void start() {
    // Close the oldest pending connection, so that idle clients cannot lock a robot out.
    std::erase_if(state_.http_connections, [](const auto& connection) { return connection.expired(); });
    if (state_.http_connections.size() == kMaxVisitors) {
      state_.http_connections.front().lock()->stream_.close();
      state_.http_connections.pop_front();
    }
    state_.http_connections.push_back(weak_from_this());
    stream_.expires_after(kGrace);
    http::async_read(stream_, buffer_, request_, [self = shared_from_this()](error_code failure, std::size_t /*size*/) {
      if (!failure) return self->route();
      if (failure.category() == error_code(http::error::bad_method).category() &&
          failure != http::error::end_of_stream) {
        self->answer(http::status::bad_request,
                     fmt::format("the HTTP request is not one that this server accepts: {}", failure.message()));
      }
    });
  }

  /// Reads the request, and answers it with this error whatever it asks for.
  void refuse(std::string reason) {
    refusal_ = std::move(reason);
    start();
  }

 private:
  bool is_authorized() const {
    const std::string_view header = request_[http::field::authorization];
    const bool is_key = header.starts_with("Api-Key ") || header.starts_with("Bearer ");
    return state_.service.accepts(is_key ? header.substr(header.find(' ') + 1) : "");
  }

  void route() {
    Service& service = state_.service;
    const std::string_view target = request_.target();
    const std::string_view path = target.substr(0, target.find('?'));
    if (!refusal_.empty()) return answer(http::status::bad_request, refusal_);
    if (state_.is_stopping) return answer(http::status::service_unavailable, "the server is shutting down");
    if (path == "/healthz") return answer(http::status::ok, "OK");
    if (!is_authorized()) {
      return answer(http::status::unauthorized,
                    service.reject(Outcome::unauthorized, client_, "the API key is missing or wrong"));
    }
    if (!takes_robots_ || !websocket::is_upgrade(request_)) {
      if (path == "/metrics") return answer(http::status::ok, service.metrics.text());
      return takes_robots_ ? answer(http::status::upgrade_required, "connect by WebSocket, or get /healthz or /metrics")
                           : answer(http::status::not_found, "this port serves only /healthz and /metrics");
    }
    if (std::ssize(state_.robots) >= service.settings.max_connections) {
      return answer(http::status::service_unavailable,
                    service.reject(Outcome::refused, client_, service.too_many_connections()));
    }
    std::make_shared<WebSocketConnection>(state_, stream_.release_socket(), client_)->start(request_);
  }

  void answer(http::status status, std::string text) {
    if (!text.ends_with('\n')) text += '\n';
    response_.result(status);
    response_.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
    response_.keep_alive(false);
    response_.content_length(text.size());
    if (request_.method() != http::verb::head) response_.body() = std::move(text);
    stream_.expires_after(kGrace);
    http::async_write(stream_, response_, [self = shared_from_this()](error_code /*error*/, std::size_t /*size*/) {});
  }

  WebState& state_;
  beast::tcp_stream stream_;
  bool takes_robots_;
  std::string client_;
  std::string refusal_;
  beast::flat_buffer buffer_;
  http::request<http::empty_body> request_;
  http::response<http::string_body> response_;
};

}  // namespace sinew::serve
