#include "serve/lerobot/zenoh.h"

#include <zenoh.h>

#include <nlohmann/json.hpp>
#include <shared_mutex>

#include "base/text.h"

namespace sinew::serve::lerobot {
namespace {

void check_result(z_result_t result, const char* action) {
  if (result == Z_OK) return;
  throw std::runtime_error(fmt::format("Zenoh cannot {} (error {})", action, result));
}

std::string_view text_of(const z_loaned_keyexpr_t* key) {
  z_view_string_t view;
  z_keyexpr_as_view_string(key, &view);
  return {z_string_data(z_loan(view)), z_string_len(z_loan(view))};
}

/// A key in Zenoh's form, which must not outlive its text.
class Key {
 public:
  explicit Key(const std::string& text) { check_result(z_view_keyexpr_from_str(&view_, text.c_str()), "use a key"); }
  const z_loaned_keyexpr_t* get() const { return z_loan(view_); }

 private:
  z_view_keyexpr_t view_{};
};

/// A message's bytes in one piece. Zenoh holds them in fragments.
struct Payload {
  explicit Payload(const z_loaned_bytes_t* bytes) : size(bytes != nullptr ? z_bytes_len(bytes) : 0) {
    if (size == 0) return;
    z_bytes_reader_t reader = z_bytes_get_reader(bytes);
    z_bytes_reader_read(&reader, reinterpret_cast<std::uint8_t*>(data.get()), size);
  }

  std::string_view view() const { return {data.get(), size}; }

  std::size_t size;
  std::shared_ptr<char[]> data = std::make_shared_for_overwrite<char[]>(size);
};

z_owned_bytes_t bytes_of(const std::string& text) {
  z_owned_bytes_t bytes;
  z_bytes_copy_from_buf(&bytes, reinterpret_cast<const std::uint8_t*>(text.data()), text.size());
  return bytes;
}

/// Only this user can enter the folder.
class PrivateFolder {
 public:
  PrivateFolder() {
    // A socket's path is limited to 107 bytes.
    const std::string chosen = environment("TMPDIR");
    path_ = (chosen.starts_with('/') && chosen.size() < 80 ? chosen : "/tmp") + "/sinew-XXXXXX";
    if (mkdtemp(path_.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category(), "cannot make " + path_);
    }
  }
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;
  ~PrivateFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string file(const char* name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace

class Zenoh::Impl {
 public:
  Impl(Service& service, Contract contract)
      : service_(service),
        deployment_(service, std::move(contract), [this](const auto& key, const auto& bytes) { publish(key, bytes); }) {
    z_owned_config_t config;
    check_result(zc_config_from_str(&config, configure().c_str()), "read its settings");
    check_result(z_open(&session_, z_move(config), nullptr), "start");
    std::filesystem::remove(folder_.file("users"));

    const std::string instance = deployment_.instance_key();
    for (const std::string& key :
         {deployment_.key() + "/describe", instance + "/open", instance + "/sessions/*/control"}) {
      z_owned_closure_query_t closure;
      z_closure_query(&closure, on_query, nullptr, this);
      z_queryable_options_t options;
      z_queryable_options_default(&options);
      options.complete = true;
      check_result(z_declare_background_queryable(z_loan(session_), Key(key).get(), z_move(closure), &options),
                   "serve");
    }
    z_owned_closure_sample_t closure;
    for (const std::string& key : {instance + "/sessions/*/obs", instance + "/sessions/*/language/request"}) {
      z_closure_sample(&closure, on_sample, nullptr, this);
      check_result(z_declare_background_subscriber(z_loan(session_), Key(key).get(), z_move(closure), nullptr),
                   "subscribe");
    }
    z_closure_sample(&closure, on_presence, nullptr, this);
    check_result(z_liveliness_declare_background_subscriber(z_loan(session_), Key(instance + "/sessions/*/alive").get(),
                                                            z_move(closure), nullptr),
                 "subscribe");
    check_result(z_liveliness_declare_token(z_loan(session_), &token_, Key(instance + "/alive").get(), nullptr),
                 "announce itself");
  }

  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    service_.scheduler().join();
    close();
    z_drop(z_move(session_));
    // A callback that began before the session closed must end before the deployment is destroyed.
    const std::unique_lock lock(callbacks_);
  }

  std::string socket() const { return folder_.file("zenoh"); }

  void close() {
    if (std::exchange(is_closed_, true)) return;
    z_drop(z_move(token_));
    z_close(z_loan_mut(session_), nullptr);
  }

 private:
  std::string configure() const {
    // A message of up to twice the limit is received, so that its client can be told why it is refused.
    const Settings& settings = service_.settings;
    nlohmann::json config = {{"mode", "peer"}};
    config["listen"]["endpoints"] = {"unixsock-stream/" + socket()};
    config["scouting"] = {{"multicast", {{"enabled", false}}}, {"gossip", {{"enabled", false}}}};
    nlohmann::json& transport = config["transport"];
    transport["shared_memory"]["enabled"] = false;
    transport["unicast"]["max_sessions"] = 4 * settings.max_connections + 16;
    transport["link"]["rx"]["max_message_size"] = 2 * settings.max_message_bytes();
    if (!settings.api_key.empty()) {
      if (settings.api_key != strip(settings.api_key) || settings.api_key.find('\n') != std::string::npos) {
        fail("Zenoh cannot use an API key that has a line break, or a space at either end");
      }
      write_file(folder_.file("users"), fmt::format("{}:{}\n", kZenohUser, settings.api_key));
      transport["auth"]["usrpwd"]["dictionary_file"] = folder_.file("users");
    }
    return config.dump();
  }

  void publish(const std::string& key, const std::string& text) {
    z_owned_bytes_t bytes = bytes_of(text);
    z_put_options_t options;
    z_put_options_default(&options);
    // A client that does not read must not hold up the scheduler.
    options.congestion_control = Z_CONGESTION_CONTROL_DROP;
    options.is_express = true;
    z_put(z_loan(session_), Key(key).get(), z_move(bytes), &options);
  }

  /// No exception may reach Zenoh.
  template <class Work>
  static void guarded(void* context, const Work& work) {
    Impl& self = *static_cast<Impl*>(context);
    const std::shared_lock lock(self.callbacks_);
    try {
      work(self.deployment_);
    } catch (const std::exception& error) {
      self.service_.reject(Outcome::invalid, "a LeRobot client", fmt::format("internal error: {}", error.what()));
    }
  }

  static void on_query(z_loaned_query_t* query, void* context) {
    guarded(context, [&](Deployment& deployment) {
      const auto answer = deployment.answer(text_of(z_query_keyexpr(query)), Payload(z_query_payload(query)).view());
      if (!answer) return;
      z_owned_bytes_t bytes = bytes_of(*answer);
      z_query_reply(query, z_query_keyexpr(query), z_move(bytes), nullptr);
    });
  }

  static void on_sample(z_loaned_sample_t* sample, void* context) {
    guarded(context, [&](Deployment& deployment) {
      const Payload payload(z_sample_payload(sample));
      deployment.receive(text_of(z_sample_keyexpr(sample)), payload.data, payload.view());
    });
  }

  static void on_presence(z_loaned_sample_t* sample, void* context) {
    guarded(context, [&](Deployment& deployment) {
      deployment.note_presence(text_of(z_sample_keyexpr(sample)), z_sample_kind(sample) == Z_SAMPLE_KIND_PUT);
    });
  }

  Service& service_;
  std::shared_mutex callbacks_;
  PrivateFolder folder_;
  Deployment deployment_;
  z_owned_session_t session_{};
  z_owned_liveliness_token_t token_{};
  bool is_closed_ = false;
};

Zenoh::Zenoh(Service& service, Contract contract) : impl_(std::make_unique<Impl>(service, std::move(contract))) {}
Zenoh::~Zenoh() = default;

std::string Zenoh::socket() const { return impl_->socket(); }
void Zenoh::close() { impl_->close(); }

}  // namespace sinew::serve::lerobot
