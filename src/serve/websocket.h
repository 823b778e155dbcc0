// A robot's connection in openpi's protocol.
#pragma once

#include <boost/beast/core.hpp>
#include <boost/beast/http.hpp>
#include <boost/beast/websocket.hpp>

#include "serve/connection.h"
#include "serve/openpi_protocol.h"

namespace sinew::serve {

namespace beast = boost::beast;
namespace http = beast::http;
namespace websocket = beast::websocket;

/// One WebSocket. It keeps reading while a request is computed, in order to answer pings and notice a disconnection.
class WebSocketConnection final : public Connection {
 public:
  WebSocketConnection(WebState& state, tcp::socket socket, std::string client)
      : Connection(state, std::move(client)), stream_(std::move(socket)) {}

  void start(const http::request<http::empty_body>& request) {
    join();
    state_.service.metrics.set_connections(std::ssize(state_.robots));
    stream_.set_option(
        websocket::stream_base::timeout{kGrace, std::chrono::seconds(state_.service.settings.timeout_seconds), true});
    stream_.read_message_max(0);  // Beast's own limit would close the connection without giving a reason.
    stream_.auto_fragment(false);
    stream_.binary(true);
    is_writing_ = true;
    stream_.async_accept(request, then([this] {
                           write(state_.metadata);
                           read();
                         }));
  }

  void leave_when_idle() override {
    if (state_.is_stopping && !job_ && !is_writing_) close(websocket::close_code::going_away);
  }

 private:
  void read() {
    constexpr std::size_t kSmallestRead = 65536;
    if (!incoming_) incoming_ = std::make_shared<beast::flat_buffer>();
    // A robot's requests are similar in size, so reserving the last one's size avoids reallocation.
    const std::size_t room = std::max({kSmallestRead, incoming_->size(), last_size_ + 1});
    const std::size_t spare = incoming_->capacity() - incoming_->size();
    stream_.async_read_some(incoming_->prepare(spare > 0 ? spare : room),
                            then_with_size([this](std::size_t size) { on_bytes(size); }));
  }

  void on_bytes(std::size_t size) {
    if (is_closing_) return;
    if (incoming_->size() == 0) receiving_.lap();
    incoming_->commit(size);
    if (static_cast<Index>(incoming_->size()) > state_.service.settings.max_message_bytes()) {
      incoming_.reset();
      early_refusal_ = state_.service.reject(Outcome::refused, client_, state_.service.too_large());
    } else if (!stream_.is_message_done()) {
      return read();
    } else if (stream_.got_text()) {
      early_refusal_ =
          state_.service.reject(Outcome::invalid, client_, "a request must be a binary frame of msgpack, not text");
    }
    state_.service.metrics.time(Stage::receive, receiving_.seconds());
    has_message_ = true;
    submit_next();
  }

  /// Submits the next message once the previous reply is sent, so that replies keep their order.
  void submit_next() {
    leave_when_idle();
    if (!has_message_ || job_ || is_writing_ || is_closing_) return;
    has_message_ = false;
    if (early_refusal_) {
      return refuse(*early_refusal_, incoming_ ? websocket::close_code::unknown_data : websocket::close_code::too_big);
    }

    Service& service = state_.service;
    const auto job = std::make_shared<Job>();
    job->client = client_;
    job->histories = histories_;
    last_size_ = incoming_->size();
    const std::string_view bytes(static_cast<const char*>(incoming_->data().data()), last_size_);
    job->bytes = std::exchange(incoming_, nullptr);
    try {
      openpi::read_request(bytes, *job);
    } catch (const Error& error) {
      return refuse(service.reject(Outcome::invalid, client_, error.what()), websocket::close_code::internal_error);
    }
    service.metrics.time(Stage::decode, job->age.seconds());
    job->on_done = after_job([this] { on_result(); });
    if (const auto refusal = service.scheduler().submit(job)) {
      return refuse(service.reject(Outcome::refused, client_, *refusal), websocket::close_code::try_again_later);
    }
    job_ = job;
    self_while_computing_ = shared_from_this();
    read();
  }

  void on_result() {
    const auto self = std::exchange(self_while_computing_, nullptr);
    const std::shared_ptr<Job> job = std::exchange(job_, nullptr);
    if (!job) return;
    if (job->error) {
      return refuse(state_.service.log_failure(client_, *job->error), websocket::close_code::internal_error);
    }
    answered_ = job->age;
    write(openpi::reply(*job, previous_seconds_));
  }

  void write(std::string bytes) {
    is_writing_ = true;
    outgoing_ = std::move(bytes);
    stream_.async_write(asio::buffer(outgoing_), then_with_size([this](std::size_t /*size*/) {
                          is_writing_ = false;
                          if (answered_) previous_seconds_ = answered_->seconds();
                          submit_next();
                        }));
  }

  /// Sends the error as text and closes the connection, as openpi does.
  void refuse(std::string text, websocket::close_code code) {
    is_writing_ = true;
    outgoing_ = std::move(text);
    stream_.text(true);
    stream_.async_write(asio::buffer(outgoing_), then_with_size([this, code](std::size_t /*size*/) { close(code); }));
  }

  void close(websocket::close_code code) {
    if (!std::exchange(is_closing_, true)) stream_.async_close(code, then([this] { drop(); }));
  }

  void drop() override {
    is_closing_ = true;
    if (job_) std::exchange(job_, nullptr)->is_abandoned = true;
    self_while_computing_.reset();
    error_code ignored;
    std::ignore = stream_.next_layer().close(ignored);
    part();
    state_.service.metrics.set_connections(std::ssize(state_.robots));
  }

  websocket::stream<tcp::socket, /*deflateSupported=*/false> stream_;
  std::shared_ptr<Histories> histories_ = std::make_shared<Histories>();

  std::shared_ptr<beast::flat_buffer> incoming_;
  std::size_t last_size_ = 0;
  Stopwatch receiving_;
  bool has_message_ = false;
  std::optional<std::string> early_refusal_;

  std::shared_ptr<Job> job_;
  /// Keeps the connection alive during a job, since no read is pending if the next message has already arrived.
  std::shared_ptr<Connection> self_while_computing_;

  std::string outgoing_;
  bool is_writing_ = false;
  bool is_closing_ = false;
  std::optional<Stopwatch> answered_;
  std::optional<double> previous_seconds_;
};

}  // namespace sinew::serve
