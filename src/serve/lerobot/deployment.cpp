#include "serve/lerobot/deployment.h"

#include <climits>
#include <random>

#include "base/text.h"

namespace sinew::serve::lerobot {
namespace {

/// A client has this long to announce itself after it was admitted.
constexpr double kAnnouncementSeconds = 10;

std::string random_identifier() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", source(), source(), source(), source());
}

}  // namespace

Deployment::Deployment(Service& service, Contract contract, Publish publish)
    : service_(service), contract_(std::move(contract)), publish_(std::move(publish)), instance_(random_identifier()) {}

std::string Deployment::session_in(std::string_view key) const {
  const std::string prefix = instance_key() + "/sessions/";
  if (!key.starts_with(prefix)) return "";
  key.remove_prefix(prefix.size());
  return std::string(key.substr(0, key.find('/')));
}

std::optional<std::string> Deployment::attempt(std::string_view key, std::string_view bytes,
                                               const std::function<std::optional<std::string>(const Envelope&)>& work) {
  std::optional<Envelope> request;
  const std::scoped_lock lock(mutex_);
  try {
    request.emplace(bytes);
    if (std::ssize(bytes) > service_.settings.max_message_bytes()) throw Refusal("malformed", service_.too_large());
    return work(*request);
  } catch (const Error& error) {
    const auto* refusal = dynamic_cast<const Refusal*>(&error);
    const std::string_view code = refusal != nullptr ? refusal->code() : "malformed";
    const auto session = sessions_.find(session_in(key));
    const bool is_over_a_limit = refusal != nullptr && (code == "busy" || code == "malformed");
    const std::string text =
        service_.reject(is_over_a_limit ? Outcome::refused : Outcome::invalid,
                        session != sessions_.end() ? session->second.name : "a LeRobot client", error.what());
    return request ? std::optional(request->header.error(code, text)) : std::nullopt;
  }
}

Deployment::Session& Deployment::session_of(std::string_view key, const Envelope& request) {
  const auto found = sessions_.find(request.header.session);
  if (request.header.instance != instance_ || found == sessions_.end() || found->first != session_in(key)) {
    throw Refusal("stale", "the session has ended, or belongs to an earlier run of the server");
  }
  return found->second;
}

Message::Map Deployment::describe() const {
  const Settings& settings = service_.settings;
  return descriptor(contract_, instance_, settings.max_message_bytes(),
                    std::ssize(sessions_) < settings.max_connections);
}

std::optional<std::string> Deployment::answer(std::string_view key, std::string_view bytes) {
  return attempt(key, bytes, [&](const Envelope& request) {
    request.expect(key.substr(key.rfind('/') + 1));
    if (request.type == "describe") {
      return Header{.instance = instance_, .request = request.header.request}.reply("descriptor", describe());
    }
    return request.type == "open" ? open(request) : control(session_of(key, request), request);
  });
}

std::string Deployment::open(const Envelope& request) {
  if (request.header.instance != instance_) throw Refusal("stale", "the request is for an earlier run of the server");
  const std::string mode = check_open(contract_, request);
  Message::Map body = describe();
  std::string merge = "append";
  if (const Message* settings = request.body.find("chunk_settings")) {
    const Message* chosen = settings->find("chunk_merge");
    merge = chosen != nullptr ? chosen->chars().value_or("") : "";
    if (merge != "append" && (merge != "aligned" || mode != "chunk")) {
      throw Refusal("incompatible", "chunk_merge must be append, or aligned in the mode chunk");
    }
  }
  for (auto next = sessions_.begin(); next != sessions_.end();) {
    const auto& [id, session] = *next++;
    if (session.absent_for && session.absent_for->seconds() > kAnnouncementSeconds) close(id, "its client is absent");
  }
  if (std::ssize(sessions_) >= service_.settings.max_connections) {
    throw Refusal("busy", service_.too_many_connections());
  }

  const std::string id = random_identifier();
  const Session& session = sessions_[id] = {.name = "session " + id.substr(0, 8), .mode = mode};
  service_.metrics.set_connections(std::ssize(sessions_));
  service_.log_event(session.name, "opened in the mode " + mode);
  if (const auto& limits = service_.checkpoint.action_limits; limits && limits->limits_steps() && mode == "chunk") {
    service_.log_event(
        session.name,
        "has no limit on the step where two chunks meet, because only real-time chunking tells the server "
        "where that is; give LeRobot --robot.max_relative_target too");
  }
  body.insert(body.end(), {{"mode", {mode}}, {"chunk_settings", {Message::Map{{"chunk_merge", {merge}}}}}});
  return Header{instance_, id, 0, request.header.request}.reply("accepted", std::move(body));
}

std::string Deployment::control(Session& session, const Envelope& request) {
  const std::string operation = request.text("operation");
  const std::uint64_t generation = request.header.generation;
  if (operation == "close") {
    close(request.header.session, "its client closed it");
  } else if (!is_one_of(operation, {"reset", "invalidate", "status"})) {
    fail("there is no operation {:.40?}", operation);
  } else if (operation == "status" ? generation != session.generation : generation < session.generation) {
    throw Refusal("stale", "the request is of another generation than the session");
  } else if (generation > session.generation) {
    // The client has dropped its actions, so no earlier chunk may be averaged with a later one.
    if (session.job) session.job->is_abandoned = true;
    session = {session.name, session.mode,      generation, session.sequence, {}, std::make_shared<Histories>(),
               {},           session.absent_for};
  }
  return request.header.reply("ack", {{"operation", {operation}}, {"applied_generation", {generation}}});
}

void Deployment::close(const std::string& id, const std::string& reason) {
  const auto ended = sessions_.extract(id);
  if (ended.mapped().job) ended.mapped().job->is_abandoned = true;
  service_.metrics.set_connections(std::ssize(sessions_));
  service_.log_event(ended.mapped().name, "ended, because " + reason);
}

void Deployment::note_presence(std::string_view key, bool is_present) {
  const std::scoped_lock lock(mutex_);
  const auto found = sessions_.find(session_in(key));
  if (found == sessions_.end()) return;
  found->second.absent_for.reset();
  // LeRobot's client never resumes a session after it has lost its connection.
  if (!is_present) close(std::string(found->first), "its client is gone");
}

void Deployment::receive(std::string_view key, const std::shared_ptr<const void>& owner, std::string_view bytes) {
  const bool is_observation = key.ends_with("/obs");
  const auto job = std::make_shared<Job>();
  job->bytes = owner;
  const std::optional<std::string> refusal = attempt(key, bytes, [&](const Envelope& request) {
    if (!is_observation) throw Refusal("unsupported", "this policy does not generate text");
    request.expect("observation");
    observe(session_of(key, request), request, job);
    return std::nullopt;
  });
  const std::string session = session_in(key);
  if (refusal && is_segment(session)) {
    publish_(fmt::format("{}/sessions/{}/{}", instance_key(), session, is_observation ? "act" : "language/result"),
             *refusal);
  }
}

void Deployment::observe(Session& session, const Envelope& request, const std::shared_ptr<Job>& job) {
  const std::uint64_t sequence = request.whole_number("sequence");
  if (request.header.generation != session.generation) {
    throw Refusal("stale", "the observation's generation is not the session's");
  }
  if (session.sequence && sequence <= *session.sequence) {
    throw Refusal("stale", "the observation is not newer than the last");
  }
  if (session.job) throw Refusal("busy", "the last request has not been answered yet");
  read_observation(contract_, session.mode, request, *job, [&](const std::string& text) { service_.warn_once(text); });
  Message::Map context = context_of(request);

  const bool is_aligned = request.body.find("observation_cursor") != nullptr;
  const std::uint64_t cursor = request.whole_number(is_aligned ? "observation_cursor" : "cursor");
  // Appended chunks do not overlap, so there is nothing to average them with.
  const bool overlaps = (is_aligned || session.mode != "chunk") && session.cursor && cursor >= *session.cursor;
  const std::uint64_t elapsed = overlaps ? std::min<std::uint64_t>(cursor - *session.cursor, INT_MAX) : INT_MAX;
  job->options = {Message::Map{{"elapsed_steps", {elapsed}}}};
  job->client = session.name;
  job->histories = session.histories;
  job->on_done = [this, header = request.header, mode = session.mode,
                  context = std::move(context)](const std::shared_ptr<Job>& done) {
    {
      const std::scoped_lock lock(mutex_);
      const auto found = sessions_.find(header.session);
      if (found == sessions_.end() || found->second.job != done) return;
      found->second.job.reset();
    }
    publish_(fmt::format("{}/sessions/{}/act", instance_key(), header.session),
             done->error ? header.error("execution", service_.log_failure(done->client, *done->error))
                         : header.reply("action", action_reply(contract_, mode, context, *done)));
  };
  service_.metrics.time(Stage::decode, job->age.seconds());
  if (const auto refusal = service_.scheduler().submit(job)) throw Refusal("busy", *refusal);
  session.sequence = sequence;
  session.cursor = cursor;
  session.job = job;
}

}  // namespace sinew::serve::lerobot
