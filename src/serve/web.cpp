#include "serve/web.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/beast/core.hpp>
#include <boost/beast/http.hpp>
#include <boost/beast/websocket.hpp>
#include <csignal>
#include <list>

#include "serve/openpi_protocol.h"

namespace sinew::serve {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
namespace websocket = beast::websocket;
using asio::ip::tcp;
using beast::error_code;
using namespace std::chrono_literals;

/// For a client to send its headers, or to take its last reply.
constexpr auto kGrace = 5s;
constexpr std::size_t kMaxVisitors = 256;

class Robot;
class Visitor;

/// What the connections share. Only the loop's thread touches it.
struct Site {
  Service& service;
  asio::io_context& loop;
  std::string metadata;
  std::list<std::weak_ptr<Robot>> robots;
  std::list<std::weak_ptr<Visitor>> visitors;
  bool is_stopping = false;
};

/// One WebSocket. It reads on while a request is computed, since that is what answers pings and finds it gone.
class Robot : public std::enable_shared_from_this<Robot> {
 public:
  Robot(Site& site, tcp::socket socket, std::string client)
      : site_(site), stream_(std::move(socket)), client_(std::move(client)) {}

  void start(const http::request<http::empty_body>& request) {
    site_.robots.push_back(weak_from_this());
    site_.service.metrics.set_connections(std::ssize(site_.robots));
    stream_.set_option(
        websocket::stream_base::timeout{kGrace, std::chrono::seconds(site_.service.settings.timeout_seconds), true});
    stream_.read_message_max(0);  // Beast's own limit would close with no word of why.
    stream_.auto_fragment(false);
    stream_.binary(true);
    is_writing_ = true;
    stream_.async_accept(request, then([this] {
                           write(site_.metadata);
                           read();
                         }));
  }

  /// Closes now, or after the reply that it owes.
  void leave_when_idle() {
    if (site_.is_stopping && !job_ && !is_writing_) close(websocket::close_code::going_away);
  }

 private:
  /// A handler that keeps this alive, and goes on only if there was no error.
  std::function<void(error_code)> then(std::function<void()> next) {
    return [self = shared_from_this(), next = std::move(next)](error_code error) { error ? self->drop() : next(); };
  }

  std::function<void(error_code, std::size_t)> then_with_size(std::function<void(std::size_t)> next) {
    return [self = shared_from_this(), next = std::move(next)](error_code error, std::size_t size) {
      error ? self->drop() : next(size);
    };
  }

  void read() {
    constexpr std::size_t kSmallestRead = 65536;
    if (!incoming_) incoming_ = std::make_shared<beast::flat_buffer>();
    // A robot's requests are alike, so the last one's size spares the buffer its growing.
    const std::size_t room = std::max({kSmallestRead, incoming_->size(), last_size_ + 1});
    const std::size_t spare = incoming_->capacity() - incoming_->size();
    stream_.async_read_some(incoming_->prepare(spare > 0 ? spare : room),
                            then_with_size([this](std::size_t size) { on_bytes(size); }));
  }

  void on_bytes(std::size_t size) {
    if (is_closing_) return;
    if (incoming_->size() == 0) receiving_.lap();
    incoming_->commit(size);
    if (static_cast<Index>(incoming_->size()) > site_.service.settings.max_message_bytes()) {
      incoming_.reset();
      early_refusal_ = site_.service.turn_away(Outcome::refused, client_, site_.service.too_large());
    } else if (!stream_.is_message_done()) {
      return read();
    } else if (stream_.got_text()) {
      early_refusal_ =
          site_.service.turn_away(Outcome::invalid, client_, "a request must be a binary frame of msgpack, not text");
    }
    site_.service.metrics.time(Stage::receive, receiving_.seconds());
    has_message_ = true;
    go_on();
  }

  /// A message that came early waits for the reply before it, so replies keep their order.
  void go_on() {
    leave_when_idle();
    if (!has_message_ || job_ || is_writing_ || is_closing_) return;
    has_message_ = false;
    if (early_refusal_)
      return refuse(*early_refusal_, incoming_ ? websocket::close_code::unknown_data : websocket::close_code::too_big);

    Service& service = site_.service;
    const auto job = std::make_shared<Job>();
    job->client = client_;
    last_size_ = incoming_->size();
    const std::string_view bytes(static_cast<const char*>(incoming_->data().data()), last_size_);
    job->bytes = std::exchange(incoming_, nullptr);
    try {
      openpi::read_request(bytes, *job);
    } catch (const Error& error) {
      return refuse(service.turn_away(Outcome::invalid, client_, error.what()), websocket::close_code::internal_error);
    }
    service.metrics.time(Stage::decode, job->age.seconds());
    // Weak, so that a connection never ends on the scheduler's thread.
    job->on_done = [&loop = site_.loop, robot = weak_from_this()](const std::shared_ptr<Job>& /*job*/) {
      asio::post(loop, [robot] {
        if (const auto alive = robot.lock()) alive->on_result();
      });
    };
    if (const auto refusal = service.scheduler().submit(job)) {
      return refuse(service.turn_away(Outcome::refused, client_, *refusal), websocket::close_code::try_again_later);
    }
    job_ = job;
    self_while_computing_ = shared_from_this();
    read();
  }

  void on_result() {
    const auto self = std::exchange(self_while_computing_, nullptr);
    const std::shared_ptr<Job> job = std::exchange(job_, nullptr);
    if (!job) return;
    if (job->error) return refuse(site_.service.complain(client_, *job->error), websocket::close_code::internal_error);
    answered_ = job->age;
    write(openpi::reply(*job, previous_seconds_));
  }

  void write(std::string bytes) {
    is_writing_ = true;
    outgoing_ = std::move(bytes);
    stream_.async_write(asio::buffer(outgoing_), then_with_size([this](std::size_t /*size*/) {
                          is_writing_ = false;
                          if (answered_) previous_seconds_ = answered_->seconds();
                          go_on();
                        }));
  }

  /// As openpi does: the error as text, and then the end.
  void refuse(std::string text, websocket::close_code code) {
    is_writing_ = true;
    outgoing_ = std::move(text);
    stream_.text(true);
    stream_.async_write(asio::buffer(outgoing_), then_with_size([this, code](std::size_t /*size*/) { close(code); }));
  }

  void close(websocket::close_code code) {
    if (!std::exchange(is_closing_, true)) stream_.async_close(code, then([this] { drop(); }));
  }

  void drop() {
    is_closing_ = true;
    if (job_) std::exchange(job_, nullptr)->is_abandoned = true;
    self_while_computing_.reset();
    error_code ignored;
    std::ignore = stream_.next_layer().close(ignored);
    std::erase_if(site_.robots, [this](const auto& robot) { return robot.lock().get() == this; });
    site_.service.metrics.set_connections(std::ssize(site_.robots));
    if (site_.is_stopping && site_.robots.empty()) site_.loop.stop();
  }

  Site& site_;
  websocket::stream<tcp::socket, /*deflateSupported=*/false> stream_;
  std::string client_;

  std::shared_ptr<beast::flat_buffer> incoming_;
  std::size_t last_size_ = 0;
  Stopwatch receiving_;
  bool has_message_ = false;
  std::optional<std::string> early_refusal_;

  std::shared_ptr<Job> job_;
  std::shared_ptr<Robot> self_while_computing_;  ///< No read is pending if the next message has come already.

  std::string outgoing_;
  bool is_writing_ = false;
  bool is_closing_ = false;
  std::optional<Stopwatch> answered_;
  std::optional<double> previous_seconds_;
};

/// One HTTP request, which may ask to become a Robot.
class Visitor : public std::enable_shared_from_this<Visitor> {
 public:
  Visitor(Site& site, tcp::socket socket, bool takes_robots)
      : site_(site), stream_(std::move(socket)), takes_robots_(takes_robots) {}

  void start() {
    error_code error;
    const tcp::endpoint peer = stream_.socket().remote_endpoint(error);
    client_ = fmt::format("{}:{}", peer.address().to_string(), peer.port());
    std::ignore = stream_.socket().set_option(tcp::no_delay(true), error);
    // The oldest gives way, so that those who say nothing cannot keep a robot out.
    std::erase_if(site_.visitors, [](const auto& visitor) { return visitor.expired(); });
    if (site_.visitors.size() == kMaxVisitors) {
      site_.visitors.front().lock()->stream_.close();
      site_.visitors.pop_front();
    }
    site_.visitors.push_back(weak_from_this());
    stream_.expires_after(kGrace);
    http::async_read(stream_, buffer_, request_, [self = shared_from_this()](error_code failure, std::size_t /*size*/) {
      if (!failure) return self->route();
      if (failure.category() == error_code(http::error::bad_method).category() &&
          failure != http::error::end_of_stream) {
        self->answer(http::status::bad_request,
                     fmt::format("that is no request that this server takes: {}", failure.message()));
      }
    });
  }

 private:
  bool is_authorized() const {
    const std::string_view header = request_[http::field::authorization];
    const bool is_key = header.starts_with("Api-Key ") || header.starts_with("Bearer ");
    return site_.service.accepts(is_key ? header.substr(header.find(' ') + 1) : "");
  }

  void route() {
    Service& service = site_.service;
    const std::string_view target = request_.target();
    const std::string_view path = target.substr(0, target.find('?'));
    if (site_.is_stopping) return answer(http::status::service_unavailable, "the server is shutting down");
    if (path == "/healthz") return answer(http::status::ok, "OK");
    if (!is_authorized()) {
      return answer(http::status::unauthorized,
                    service.turn_away(Outcome::unauthorized, client_, "the API key is missing or wrong"));
    }
    if (!takes_robots_ || !websocket::is_upgrade(request_)) {
      if (path == "/metrics") return answer(http::status::ok, service.metrics.text());
      return takes_robots_ ? answer(http::status::upgrade_required, "this is a WebSocket, with /healthz and /metrics")
                           : answer(http::status::not_found, "there are /healthz and /metrics");
    }
    if (std::ssize(site_.robots) >= service.settings.max_connections) {
      return answer(http::status::service_unavailable,
                    service.turn_away(Outcome::refused, client_, service.too_many_connections()));
    }
    std::make_shared<Robot>(site_, stream_.release_socket(), client_)->start(request_);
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

  Site& site_;
  beast::tcp_stream stream_;
  bool takes_robots_;
  std::string client_;
  beast::flat_buffer buffer_;
  http::request<http::empty_body> request_;
  http::response<http::string_body> response_;
};

}  // namespace

class Web::Impl {
 public:
  explicit Impl(Service& service) : site_{service, loop_, openpi::metadata(service.checkpoint)} {
    signals_.async_wait([this](error_code error, int /*signal*/) {
      if (!error) stop();
    });
  }

  void listen(Port& port, bool takes_robots) {
    accept(acceptors_.emplace_back(loop_, port.is_ipv6() ? tcp::v6() : tcp::v4(), port.listen()), takes_robots);
  }

  asio::io_context& loop() { return loop_; }

  void stop() {
    if (std::exchange(is_draining_, true)) return;
    signals_.clear();  // So a second signal ends the process at once.
    for (tcp::acceptor& acceptor : acceptors_) acceptor.close();
    site_.service.scheduler().drain([this] { asio::post(loop_, [this] { see_off(); }); });
  }

 private:
  void accept(tcp::acceptor& acceptor, bool takes_robots) {
    acceptor.async_accept([this, &acceptor, takes_robots](error_code error, tcp::socket socket) {
      if (!acceptor.is_open()) return;
      if (!error) {
        std::make_shared<Visitor>(site_, std::move(socket), takes_robots)->start();
        return accept(acceptor, takes_robots);
      }
      // Out of descriptors, most likely. Trying again at once would spin.
      const auto pause = std::make_shared<asio::steady_timer>(loop_, 100ms);
      pause->async_wait(
          [this, pause, &acceptor, takes_robots](error_code /*error*/) { accept(acceptor, takes_robots); });
    });
  }

  /// Every result has been posted before this.
  void see_off() {
    site_.is_stopping = true;
    if (site_.robots.empty()) return loop_.stop();
    for (const auto& robot : std::list(site_.robots)) robot.lock()->leave_when_idle();
    deadline_.expires_after(kGrace);
    deadline_.async_wait([this](error_code /*error*/) { loop_.stop(); });
  }

  asio::io_context loop_{1};
  asio::executor_work_guard<asio::io_context::executor_type> until_stopped_{loop_.get_executor()};
  Site site_;
  asio::signal_set signals_{loop_, SIGTERM, SIGINT};
  asio::steady_timer deadline_{loop_};
  std::list<tcp::acceptor> acceptors_;
  bool is_draining_ = false;
};

Web::Web(Service& service) : impl_(std::make_unique<Impl>(service)) {}
Web::~Web() = default;

void Web::listen(Port& port, bool takes_robots) { impl_->listen(port, takes_robots); }
void Web::run() { impl_->loop().run(); }
void Web::stop() {
  asio::post(impl_->loop(), [this] { impl_->stop(); });
}

}  // namespace sinew::serve
