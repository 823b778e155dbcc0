#include "serve/scheduler.h"

#include <sys/resource.h>
#include <unistd.h>

#include "trace/session.h"

namespace sinew::serve {
namespace {

/// Stores any exception as this request's error, so that the other requests continue.
template <class Work>
bool attempt(Record& record, const Work& work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    record.error = error.what();
  } catch (const std::exception& error) {
    record.error = fmt::format("internal error: {}", error.what());
  }
  return false;
}

bool was_tried(const Record& record) { return record.actions || !record.error.empty(); }

}  // namespace

Scheduler::Scheduler(Engine& engine, const Settings& settings, Metrics& metrics, WarnOnce& warn, Recorder* recorder)
    : engine_(engine),
      settings_(settings),
      metrics_(metrics),
      warn_(warn),
      recorder_(recorder),
      caches_(settings.max_batch),
      queue_(settings.max_queue, metrics) {
  warm_up();
  thread_ = std::thread([this] { work(); });
  large_thread_ = std::thread([this] { work_on_large(); });
}

void Scheduler::join() {
  drain({});
  if (thread_.joinable()) thread_.join();
  if (large_thread_.joinable()) large_thread_.join();
}

void Scheduler::warm_up() {
  constexpr int kSide = 256;
  const Checkpoint& checkpoint = engine_.checkpoint();
  Observation observation{.prompt = "", .state = std::vector<float>(checkpoint.processing.state_dim)};
  for (const Camera& camera : checkpoint.processing.cameras) {
    if (camera.keys.empty() || camera.use == Camera::Use::placeholder) continue;
    const auto [width, height] = camera.size.value_or(Size{kSide, kSide});
    observation.images[camera.keys[0]] = {static_cast<int>(width), static_cast<int>(height),
                                          std::vector<std::uint8_t>(3 * width * height)};
  }
  try {
    const Inputs inputs = prepare_inputs(checkpoint, observation);
    const std::vector<float> noise = checkpoint.noise_from(0);
    const Runner::Call call{&inputs, noise, caches_.data()};
    engine_.runner().run({&call, 1});
    caches_[0].invalidate();
  } catch (const Error& error) {
    warn_(fmt::format("the first request will be slower, because the warm-up with a blank observation failed: {}",
                      error.what()));
  }
}

void Scheduler::read(Item& item) {
  const Checkpoint& checkpoint = engine_.checkpoint();
  const Job& job = *item.job;
  const auto slot = job.batch ? std::optional(Slot{item.index, *job.batch}) : std::nullopt;
  auto& [observation, sampling, warnings, starts_episode] =
      item.record.query.emplace(read_query(checkpoint, job.observation, job.options, slot));
  for (const std::string& warning : warnings) warn_(warning);
  if (!observation.prompt) observation.prompt = settings_.default_prompt;
  Inputs inputs = prepare_inputs(checkpoint, observation, sampling.rtc);
  for (const std::string& warning : inputs.warnings) warn_(warning);
  for (CameraView& view : inputs.views) {
    if (item.delivered) view.rendered = view.patches();
  }
  item.inputs = std::move(inputs);
}

RobotHistory& Scheduler::history_of(const Item& item) {
  Histories& histories = *item.job->histories;
  while (std::ssize(histories) <= item.index) histories.push_back(engine_.new_robot(item.job->client));
  return histories[item.index];
}

std::optional<Runner::StageSeconds> Scheduler::run(std::span<const Runner::Call> calls) {
  try {
    return engine_.runner().run(calls);
  } catch (const DeviceFailure& error) {
    if (on_device_failure) on_device_failure(std::current_exception());
    throw Error(error.what());
  }
}

void Scheduler::compute(const Batch& batch) {
  std::vector<Runner::Call> calls;
  std::vector<Item*> callers;
  std::vector<Index> earlier_alarms;
  for (const std::shared_ptr<Item>& item : batch) {
    Job& job = *item->job;
    if (item->index == 0) metrics_.time(Stage::queue, job.queue_seconds = job.age.seconds());
    if (job.is_abandoned || job.error || !item->record.error.empty()) continue;
    const Stopwatch watch;
    attempt(item->record, [&] {
      if (!item->delivered) read(*item);
      if (!item->inputs || !item->record.query) return;
      Query& query = *item->record.query;
      RobotHistory& history = history_of(*item);
      if (query.starts_episode) history.start_episode();
      const Index raised = history.guard.raised();
      history.guard.check(*item->inputs);
      query.sampling.noise = engine_.checkpoint().noise_for(query.sampling, next_seed_);
      calls.push_back({&*item->inputs, query.sampling.noise, &caches_[calls.size()]});
      callers.push_back(item.get());
      earlier_alarms.push_back(raised);
    });
    metrics_.time(Stage::prepare, watch.seconds());
  }
  if (calls.empty()) return;

  Record shared;
  const bool has_run = attempt(shared, [&] {
    const Stopwatch watch;
    const std::optional<Runner::StageSeconds> seconds = run(calls);
    metrics_.time(Stage::model, watch.seconds());
    if (seconds) {
      metrics_.time(Stage::vision, seconds->vision);
      metrics_.time(Stage::prefix, seconds->prefix);
      metrics_.time(Stage::denoising, seconds->denoising);
    }
    metrics_.count_batch(std::ssize(calls));
  });
  for (std::size_t i = 0; i < calls.size(); ++i) {
    Record& record = callers[i]->record;
    record.error = shared.error;
    const std::optional<Inputs>& prepared = callers[i]->inputs;
    if (!has_run || !prepared) continue;
    const Stopwatch watch;
    const Inputs& inputs = *prepared;
    Guard& guard = history_of(*callers[i]).guard;
    attempt(record, [&] { record.actions = guard.actions_from(engine_.runner().actions(*calls[i].cache), inputs); });
    if (record.actions && (!inputs.warnings.empty() || guard.raised() > earlier_alarms[i])) metrics_.count_warned();
    metrics_.time(Stage::finish, watch.seconds());
  }
}

void Scheduler::deliver(Item& item, double seconds) {
  Job& job = *item.job;
  Record& record = item.record;
  record.client = job.client;
  attempt(record, [&] {
    if (!record.actions || !record.query || !item.inputs) return;
    // The record keeps the model's own chunk, so that it can be replayed alone.
    job.actions.push_back(history_of(item).finish(engine_.checkpoint().processing, *record.actions, *item.inputs,
                                                  record.query->sampling.elapsed_steps));
  });
  if (!record.error.empty() && !job.error) {
    job.error =
        job.size() > 1 ? fmt::format("observation {} of the batch: {}", item.index, record.error) : record.error;
  }
  job.compute_seconds += seconds;
  if (item.index + 1 < job.size()) return;
  metrics_.count(job.is_abandoned ? Outcome::abandoned : (job.error ? Outcome::invalid : Outcome::ok));
  metrics_.time(Stage::total, job.age.seconds());
  if (!job.is_abandoned) std::exchange(job.on_done, {})(item.job);
}

void Scheduler::work() {
  for (Batch batch; !(batch = queue_.take_batch(settings_.max_batch)).empty(); batch.clear()) {
    const trace::Step step;
    const Stopwatch watch;
    compute(batch);
    const double seconds = watch.seconds();
    for (auto item = batch.begin(); item != batch.end(); ++item) {
      const bool is_first = std::ranges::find(batch, (*item)->job, &Item::job) == item;
      deliver(**item, is_first ? seconds : 0);
    }
    for (const std::shared_ptr<Item>& item : batch) {
      if (item->delivered) {
        item->delivered->set_value();
      } else if (recorder_ != nullptr && was_tried(item->record)) {
        recorder_->add(std::move(item->record));
      }
    }
  }
  trace::end_steps();
}

void Scheduler::work_on_large() {
  // With a lower priority, this thread takes little time from the model's threads.
  constexpr int kNiceness = 10;
  setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, 0) + kNiceness);
  while (const std::shared_ptr<Item> item = queue_.take_large()) {
    const std::future<void> delivery = item->delivered.emplace().get_future();
    if (!item->job->is_abandoned) attempt(item->record, [&] { read(*item); });
    queue_.pass_on(item);
    delivery.wait();
    if (recorder_ != nullptr && was_tried(item->record)) recorder_->write_now(item->record);
  }
}

}  // namespace sinew::serve
