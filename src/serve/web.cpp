#include "serve/web.h"

#include <boost/asio/signal_set.hpp>
#include <csignal>

#include "serve/first_bytes.h"
#include "serve/http.h"
#include "serve/relay.h"
#include "serve/zeromq.h"

namespace sinew::serve {

using namespace std::chrono_literals;

class Web::Impl {
 public:
  explicit Impl(Service& service) : state_{service, loop_, openpi::metadata(service.checkpoint)} {
    state_.stop_server = [this] { stop(); };
    signals_.async_wait([this](error_code error, int signal) {
      if (!error) stop(signal);
    });
    std::signal(SIGPIPE, SIG_IGN);
    // A failed device recovers only in a new process, so stop the server instead of reporting it healthy.
    service.scheduler().on_device_failure = [this](const std::exception_ptr& thrown) {
      if (!failure_) failure_ = thrown;
      asio::post(loop_, [this] { stop(); });
    };
  }

  void run() {
    loop_.run();
    state_.service.scheduler().join();
    if (failure_) std::rethrow_exception(failure_);
  }

  void listen(Port& port, bool takes_robots) {
    accept(acceptors_.emplace_back(loop_, port.is_ipv6() ? tcp::v6() : tcp::v4(), port.listen()), takes_robots);
  }

  asio::io_context& loop() { return loop_; }

  std::function<void(int)> on_stopping = [](int /*signal*/) {};
  std::function<void()> on_drained = [] {};
  std::string zenoh_socket;

  void stop(int signal = SIGTERM) {
    if (std::exchange(is_draining_, true)) return;
    on_stopping(signal);
    signals_.clear();  // A second signal now ends the process at once.
    for (tcp::acceptor& acceptor : acceptors_) acceptor.close();
    state_.service.scheduler().drain([this] { asio::post(loop_, [this] { close_connections(); }); });
  }

 private:
  /// A connection that has sent nothing yet.
  struct Visitor {
    tcp::socket socket;
    asio::steady_timer deadline{socket.get_executor(), kGrace};
    std::array<char, 512> first{};

    void close() {
      error_code ignored;
      std::ignore = socket.close(ignored);
    }
  };

  void await_first_bytes(const std::shared_ptr<Visitor>& visitor, bool takes_robots) {
    // Close the oldest silent connection, so that idle clients cannot lock a robot out.
    std::erase_if(visitors_, [](const auto& one) { return one.expired(); });
    if (visitors_.size() == kMaxVisitors) {
      visitors_.front().lock()->close();
      visitors_.pop_front();
    }
    visitors_.push_back(visitor);
    visitor->deadline.async_wait([waiting = std::weak_ptr(visitor)](error_code /*error*/) {
      if (const auto silent = waiting.lock()) silent->close();
    });
    visitor->socket.async_receive(asio::buffer(visitor->first), tcp::socket::message_peek,
                                  [this, visitor, takes_robots](error_code error, std::size_t size) {
                                    if (error || !visitor->socket.is_open()) return;
                                    admit(std::move(visitor->socket), {visitor->first.data(), size}, takes_robots);
                                  });
  }

  void admit(tcp::socket socket, std::string_view first_bytes, bool takes_robots) {
    Service& service = state_.service;
    error_code error;
    const tcp::endpoint peer = socket.remote_endpoint(error);
    const std::string client = fmt::format("{}:{}", peer.address().to_string(), peer.port());
    std::ignore = socket.set_option(tcp::no_delay(true), error);
    const std::string& protocol = service.settings.protocol;
    const ClientKind kind = kind_of_client(first_bytes);
    if (!kind.description.empty() && kind.protocol != (takes_robots ? protocol : "openpi")) {
      const std::string reason = service.reject(
          Outcome::invalid, client,
          fmt::format(
              "this port serves {}, but the client speaks {}{}",
              takes_robots ? "--protocol " + protocol : "only metrics", kind.description,
              kind.protocol.empty() || !takes_robots ? "" : fmt::format("; it needs --protocol {}", kind.protocol)));
      if (kind.protocol == "openpi") {
        std::make_shared<HttpConnection>(state_, std::move(socket), client, false)->refuse(reason);
      }
    } else if (!takes_robots || protocol == "openpi") {
      std::make_shared<HttpConnection>(state_, std::move(socket), client, takes_robots)->start();
    } else if (state_.is_stopping || !state_.has_room_to_ask()) {
      service.reject(Outcome::refused, client,
                     state_.is_stopping ? "the server is shutting down" : service.too_many_connections());
    } else if (protocol == "groot") {
      std::make_shared<ZeroMqConnection>(state_, std::move(socket), client)->start();
    } else {
      std::make_shared<RelayConnection>(state_, std::move(socket), client)->start(zenoh_socket);
    }
  }

  void accept(tcp::acceptor& acceptor, bool takes_robots) {
    acceptor.async_accept([this, &acceptor, takes_robots](error_code error, tcp::socket socket) {
      if (!acceptor.is_open()) return;
      if (!error) {
        await_first_bytes(std::make_shared<Visitor>(std::move(socket)), takes_robots);
        return accept(acceptor, takes_robots);
      }
      // The process is probably out of file descriptors. Pause, because retrying at once would spin.
      const auto pause = std::make_shared<asio::steady_timer>(loop_, 100ms);
      pause->async_wait(
          [this, pause, &acceptor, takes_robots](error_code /*error*/) { accept(acceptor, takes_robots); });
    });
  }

  /// Closes the connections and stops the loop. Every result has been posted before this runs.
  void close_connections() {
    state_.is_stopping = true;
    on_drained();
    if (state_.robots.empty()) return loop_.stop();
    for (const auto& robot : std::list(state_.robots)) robot.lock()->leave_when_idle();
    deadline_.expires_after(kGrace);
    deadline_.async_wait([this](error_code /*error*/) { loop_.stop(); });
  }

  asio::io_context loop_{1};
  asio::executor_work_guard<asio::io_context::executor_type> until_stopped_{loop_.get_executor()};
  WebState state_;
  asio::signal_set signals_{loop_, SIGTERM, SIGINT};
  asio::steady_timer deadline_{loop_};
  std::list<tcp::acceptor> acceptors_;
  std::list<std::weak_ptr<Visitor>> visitors_;
  bool is_draining_ = false;
  std::exception_ptr failure_;
};

Web::Web(Service& service) : impl_(std::make_unique<Impl>(service)) {}
Web::~Web() = default;

void Web::listen(Port& port, bool takes_robots) { impl_->listen(port, takes_robots); }
void Web::relay_to(std::string zenoh_socket, std::function<void()> close) {
  impl_->zenoh_socket = std::move(zenoh_socket);
  impl_->on_drained = std::move(close);
}
void Web::on_stopping(std::function<void(int)> callback) { impl_->on_stopping = std::move(callback); }
void Web::run() { impl_->run(); }
void Web::stop() {
  asio::post(impl_->loop(), [this] { impl_->stop(); });
}

}  // namespace sinew::serve
