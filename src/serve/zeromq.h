// A robot's connection in Isaac-GR00T's protocol.
#pragma once

#include <netinet/tcp.h>

#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <ranges>

#include "serve/connection.h"
#include "serve/groot_protocol.h"
#include "serve/zmtp.h"

namespace sinew::serve {

/// Behaves as a ROUTER socket in place of upstream's REP, so that one client is answered while another waits.
class ZeroMqConnection final : public Connection {
 public:
  ZeroMqConnection(WebState& state, tcp::socket socket, std::string client)
      : Connection(state, std::move(client)), service_(state.service), socket_(std::move(socket)) {}

  void start() {
    join();
    for (const auto& [level, option, value] : {std::tuple(SOL_SOCKET, SO_KEEPALIVE, 1),
                                               {SOL_TCP, TCP_KEEPIDLE, service_.settings.timeout_seconds},
                                               {SOL_TCP, TCP_KEEPINTVL, 5},
                                               {SOL_TCP, TCP_KEEPCNT, 3}}) {
      setsockopt(socket_.native_handle(), level, option, &value, sizeof(value));
    }
    handshake_deadline_.async_wait([self = shared_from_this(), this](error_code error) {
      if (!error) drop();
    });
    send(zmtp::handshake());
    read();
  }

  void leave_when_idle() override {
    if (state_.is_stopping && asked_.empty() && outgoing_.empty()) drop();
  }

 private:
  static constexpr std::size_t kMaxUnsent = 16;

  struct Asked {
    groot::Form form;
    std::shared_ptr<Job> job;
  };

  std::vector<ZeroMqConnection*> connections(bool admitted) const {
    std::vector<ZeroMqConnection*> found;
    for (const auto& robot : state_.robots) {
      auto* const one = dynamic_cast<ZeroMqConnection*>(robot.lock().get());
      if (one != nullptr && (one->histories_ != nullptr) == admitted) found.push_back(one);
    }
    return found;
  }

  void read() {
    // A client that does not take its replies is not read either.
    if (is_reading_ || outgoing_.size() >= kMaxUnsent || !socket_.is_open()) return;
    is_reading_ = true;
    const std::span<char> room = reader_.room();
    socket_.async_read_some(asio::buffer(room.data(), room.size()), then_with_size([this](std::size_t size) {
                              is_reading_ = false;
                              if (socket_.is_open()) on_bytes(static_cast<Index>(size));
                            }));
  }

  void on_bytes(Index size) {
    try {
      if (const std::optional<zmtp::Event> event = reader_.commit(size)) on_event(*event);
    } catch (const Error& error) {
      service_.reject(Outcome::invalid, client_, error.what());
      return drop();
    }
    if (!histories_ && reader_.held_bytes() > 0) bound_unadmitted_bytes();
    read();
  }

  /// The key is inside a request, so anyone can make the server hold one. Many at once lose the oldest connection.
  void bound_unadmitted_bytes() {
    const Index most = 4 * std::max(service_.settings.max_message_bytes(), 32 * kMiB);
    Index held = 0;
    const std::vector<ZeroMqConnection*> unadmitted = connections(false);
    for (ZeroMqConnection* one : std::views::reverse(unadmitted)) {
      held += one->reader_.held_bytes();
      if (held <= most || one->reader_.held_bytes() == 0) continue;
      service_.reject(Outcome::refused, one->client_, "too many new clients are sending large requests at once");
      one->drop();
    }
  }

  void on_event(const zmtp::Event& event) {
    switch (event.kind) {
      case zmtp::Event::Kind::ready:
        handshake_deadline_.cancel();
        return;
      case zmtp::Event::Kind::ping:
        return send(zmtp::encode_pong(event));
      case zmtp::Event::Kind::too_large:
        return refuse(event.envelope, Outcome::refused, service_.too_large());
      case zmtp::Event::Kind::too_many_frames:
        return refuse(event.envelope, Outcome::invalid, "a request must be one frame");
      case zmtp::Event::Kind::message:
        try {
          handle(event);
        } catch (const Error& error) {
          refuse(event.envelope, Outcome::invalid, error.what());
        }
    }
  }

  void handle(const zmtp::Event& event) {
    const zmtp::Envelope& envelope = event.envelope;
    const auto job = std::make_shared<Job>();
    const groot::Request request(event.body);
    if (!service_.accepts(request.api_token())) {
      return refuse(envelope, Outcome::unauthorized, "Unauthorized: Invalid API token");
    }
    if (!histories_) {
      const Index admitted = std::ssize(connections(true));
      if (admitted >= service_.settings.max_connections) {
        return refuse(envelope, Outcome::refused, service_.too_many_connections());
      }
      histories_ = std::make_shared<Histories>();
      service_.metrics.set_connections(admitted + 1);
    }
    if (request.endpoint() == "reset") histories_ = std::make_shared<Histories>();
    if (request.endpoint() != "get_action") {
      send(zmtp::encode_message(envelope, request.answer(service_.checkpoint)));
      if (request.endpoint() == "kill") state_.stop_server();
      return;
    }

    // A client may have only one pending request, because a reply does not say which request it answers.
    if (asked_.contains(envelope)) {
      return refuse(envelope, Outcome::refused, "the last request has not been answered yet");
    }
    const groot::Form form = request.fill(*job);
    job->client = client_;
    job->histories = histories_;
    job->bytes = event.owner;
    job->on_done = after_job([this, envelope] { on_result(envelope); });
    service_.metrics.time(Stage::decode, job->age.seconds());
    if (const auto refusal = service_.scheduler().submit(job)) return refuse(envelope, Outcome::refused, *refusal);
    asked_[envelope] = {form, job};
  }

  void on_result(const zmtp::Envelope& envelope) {
    const auto entry = asked_.extract(envelope);
    if (entry.empty()) return;
    const auto& [form, job] = entry.mapped();
    send(zmtp::encode_message(envelope, job->error ? groot::error_reply(service_.log_failure(client_, *job->error))
                                                   : groot::reply(service_.checkpoint, *job, form)));
  }

  void refuse(const zmtp::Envelope& envelope, Outcome outcome, const std::string& reason) {
    send(zmtp::encode_message(envelope, groot::error_reply(service_.reject(outcome, client_, reason))));
  }

  void send(std::string bytes) {
    outgoing_.push_back(std::move(bytes));
    if (outgoing_.size() == 1) write_next();
  }

  void write_next() {
    asio::async_write(socket_, asio::buffer(outgoing_.front()), then_with_size([this](std::size_t /*size*/) {
                        outgoing_.pop_front();
                        if (!outgoing_.empty()) write_next();
                        leave_when_idle();
                        read();
                      }));
  }

  void drop() override {
    for (const auto& [envelope, asked] : std::exchange(asked_, {})) asked.job->is_abandoned = true;
    handshake_deadline_.cancel();
    error_code ignored;
    std::ignore = socket_.close(ignored);
    part();
    service_.metrics.set_connections(std::ssize(connections(true)));
  }

  Service& service_;
  tcp::socket socket_;
  asio::steady_timer handshake_deadline_{state_.loop, kGrace};
  zmtp::Reader reader_{service_.settings.max_message_bytes()};
  bool is_reading_ = false;
  std::shared_ptr<Histories> histories_;  ///< This is null until the client has made a request with the right key.
  std::map<zmtp::Envelope, Asked> asked_;
  std::deque<std::string> outgoing_;
};

}  // namespace sinew::serve
