// What the connections of all protocols share. Asio is slow to compile, so only web.cpp includes them.
#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <list>

#include "serve/service.h"

namespace sinew::serve {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

/// A client has this long to introduce itself, or to receive its last reply.
constexpr std::chrono::seconds kGrace{5};

class Connection;
class HttpConnection;

/// The state that the connections share. Only the event loop's thread touches it.
struct WebState {
  Service& service;
  asio::io_context& loop;
  std::string metadata;
  std::list<std::weak_ptr<Connection>> robots;
  std::list<std::weak_ptr<HttpConnection>> http_connections;
  bool is_stopping = false;
  std::function<void()> stop_server;

  /// Where a client is admitted only after its first request, more may connect than --max-connections admits.
  bool has_room_to_ask() const { return std::ssize(robots) < Index{4} * service.settings.max_connections + 16; }
};

/// A robot's connection, which the server waits for when it shuts down.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(WebState& state, std::string client) : state_(state), client_(std::move(client)) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  virtual ~Connection() = default;

  /// During shutdown, closes the connection unless a reply is still pending.
  virtual void leave_when_idle() = 0;

 protected:
  /// Closes the connection at once.
  virtual void drop() = 0;

  void join() {
    state_.robots.push_back(weak_from_this());
    state_.service.log_event(client_, "connected");
  }

  void part() {
    if (std::erase_if(state_.robots, [this](const auto& robot) { return robot.lock().get() == this; }) == 0) return;
    state_.service.log_event(client_, "disconnected");
    if (state_.is_stopping && state_.robots.empty()) state_.loop.stop();
  }

  /// Returns a handler that keeps the connection alive, and calls `next` only if there was no error.
  std::function<void(error_code)> then(std::function<void()> next) {
    return [self = shared_from_this(), next = std::move(next)](error_code error) { error ? self->drop() : next(); };
  }

  std::function<void(error_code, std::size_t)> then_with_size(std::function<void(std::size_t)> next) {
    return [self = shared_from_this(), next = std::move(next)](error_code error, std::size_t size) {
      error ? self->drop() : next(size);
    };
  }

  /// Returns a job's `on_done`, which calls `next` on the loop's thread if the connection still exists.
  std::function<void(std::shared_ptr<Job>)> after_job(std::function<void()> next) {
    // The pointer is weak, so that a connection is never destroyed on the scheduler's thread.
    return
        [&loop = state_.loop, robot = weak_from_this(), next = std::move(next)](const std::shared_ptr<Job>& /*job*/) {
          asio::post(loop, [robot, next] {
            if (const auto alive = robot.lock()) next();
          });
        };
  }

  WebState& state_;
  std::string client_;
};

}  // namespace sinew::serve
