// The native half of the Python package. sinew/_policy.py is its public face.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "backends/registry.h"
#include "base/call_mutex.h"
#include "base/terminal.h"
#include "base/text.h"
#include "policy/chunk_schedule.h"
#include "policy/engine.h"
#include "policy/options.h"
#include "processing/query.h"

namespace sinew::python {
namespace {

namespace nb = nanobind;

/// Turns Python's values into messages. It keeps alive what they point into.
class Converter {
 public:
  Message operator()(nb::handle value, const std::string& name, Index depth = 0) {
    if (depth > Message::kMaxDepth) fail("{:?} is nested past the limit of {}", name, Message::kMaxDepth);
    if (++values_ > Message::kMaxValues) {
      fail("{:?} is past the limit of {} values; give large data as NumPy arrays", name, Message::kMaxValues);
    }
    if (value.is_none()) return {};
    if (nb::isinstance<nb::bool_>(value)) return {nb::cast<bool>(value)};
    if (std::uint64_t number = 0; nb::isinstance<nb::int_>(value) && nb::try_cast(value, number)) return {number};
    if (nb::isinstance<nb::float_>(value)) return {nb::cast<double>(value)};
    if (nb::isinstance<nb::str>(value)) return {text_of(value, name)};
    if (PyBytes_Check(value.ptr()) || PyByteArray_Check(value.ptr())) {
      const nb::bytes bytes(value);
      kept_.push_back(bytes);
      return {Message::Bytes{{bytes.c_str(), bytes.size()}}};
    }
    if (nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value)) {
      Message::List list;
      for (const nb::handle item : nb::tuple(value)) list.push_back((*this)(item, name, depth + 1));
      return {std::move(list)};
    }
    if (!nb::hasattr(value, "items")) return {array_of(value, name)};
    Message::Map map;
    for (const nb::handle item : nb::list(value.attr("items")())) {
      const nb::object key = item[0];
      if (!nb::isinstance<nb::str>(key)) fail("{:?} has a key that is not text", name);
      const std::string member = text_of(key, name);
      map.emplace_back(member, (*this)(item[1], depth == 0 ? member : fmt::format("{}.{}", name, member), depth + 1));
    }
    return {std::move(map)};
  }

 private:
  static std::string text_of(nb::handle value, const std::string& name) {
    std::string text;
    if (!nb::try_cast(value, text)) fail("{:?} is not valid Unicode", name);
    return text;
  }

  Array array_of(nb::handle value, const std::string& name) {
    const nb::object view = kept_.emplace_back(as_array_(value)).attr("__array_interface__");
    Array array =
        blaming(name, [&] { return Array::of(nb::cast<std::string>(view["typestr"]), nb::cast<Dims>(view["shape"])); });
    if (const nb::object strides = view["strides"]; !strides.is_none()) array.strides = nb::cast<Dims>(strides);
    array.data = static_cast<const char*>(PyLong_AsVoidPtr(nb::object(view["data"][0]).ptr()));
    return array;
  }

  nb::object as_array_ = nb::module_::import_("numpy").attr("asarray");
  std::vector<nb::object> kept_;
  Index values_ = 0;
};

/// The warnings of this thread's call wait here until the thread holds the GIL again.
thread_local std::vector<std::string> unlogged;

void keep_warning(const std::string& message) { unlogged.push_back(message); }

/// Runs `work` without the GIL, then logs its warnings.
template <class Work>
void unlocked(const Work& work) {
  std::exception_ptr thrown;
  PyThreadState* const state = PyEval_SaveThread();
  try {
    work();
  } catch (...) {
    thrown = std::current_exception();
  }
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // At exit, Python before 3.14 ends a daemon thread by unwinding it, which would abort the process.
    for (;;) pause();
  }
  for (const std::string& message : std::exchange(unlogged, {})) {
    nb::module_::import_("logging").attr("getLogger")("sinew").attr("warning")("%s", as_utf8(message));
  }
  if (thrown) std::rethrow_exception(thrown);
}

/// Maps the name of each loading option to the kind of its value.
nb::dict option_kinds() {
  nb::dict kinds;
  for (const OptionSpec& spec : option_specs()) {
    const bool is_text = std::holds_alternative<OptionSpec::Text>(spec.field);
    const bool is_count = std::holds_alternative<OptionSpec::Count>(spec.field);
    kinds[std::string(spec.name).c_str()] = is_text ? "text" : (is_count ? "count" : "words");
  }
  return kinds;
}

/// Text arrives as bytes, since a path need not be UTF-8.
Options options_of(const nb::dict& given) {
  Options options;
  for (const OptionSpec& spec : option_specs()) {
    const nb::object value = given[std::string(spec.name).c_str()];
    if (const auto* count = std::get_if<OptionSpec::Count>(&spec.field)) {
      options.** count = nb::cast<int>(value);
    } else if (const auto* words = std::get_if<OptionSpec::Words>(&spec.field)) {
      for (const nb::handle word : value) (options.**words).emplace_back(nb::cast<nb::bytes>(word).c_str());
    } else {
      options.*std::get<OptionSpec::Text>(spec.field) = nb::cast<nb::bytes>(value).c_str();
    }
  }
  options.on_warning = keep_warning;
  options.on_progress = [terminal = std::make_shared<Terminal>()](const std::string& task, double fraction) {
    terminal->progress(task, fraction);
  };
  return options;
}

/// Checks the options, and returns the folder of the back end's module if Python must load one first.
nb::bytes module_folder_for(const nb::dict& given) {
  const Options options = options_of(given);
  check_options(options);
  const std::optional<PythonModule>& module = target_of(options).backend.python;
  return nb::bytes(module ? module->folder().c_str() : "");
}

void bind_chunk_schedule(nb::module_& module) {
  using Request = ChunkSchedule::Request;
  nb::class_<Request>(module, "ChunkRequest")
      .def_ro("first_row", &Request::first_row)
      .def_ro("delay", &Request::delay)
      .def_ro("execution_horizon", &Request::execution_horizon)
      .def_ro("elapsed_steps", &Request::elapsed_steps);
  nb::class_<ChunkSchedule>(module, "ChunkSchedule")
      .def(nb::init<Index, double, std::optional<double>>(), nb::arg("blend"), nb::arg("timeout"),
           nb::arg("max_age").none())
      .def("tick", &ChunkSchedule::tick)
      .def("request_first", &ChunkSchedule::request_first)
      .def("seconds_left", &ChunkSchedule::seconds_left)
      .def("time_out", &ChunkSchedule::time_out)
      .def("empty_ticks", &ChunkSchedule::empty_ticks)
      .def("stale_chunks", &ChunkSchedule::stale_chunks)
      .def("needs_first_chunk", &ChunkSchedule::needs_first_chunk)
      .def("start", &ChunkSchedule::start)
      .def("reset", &ChunkSchedule::reset)
      .def("request_if_due", &ChunkSchedule::request_if_due)
      .def("accept", &ChunkSchedule::accept)
      .def("take_row", &ChunkSchedule::take_row)
      .def("delay", &ChunkSchedule::delay);
}

nb::dict sizes_of(const std::vector<Group>& groups) {
  nb::dict sizes;
  for (const Group& group : groups) sizes[nb::cast(group.name)] = group.size;
  return sizes;
}

class NativePolicy {
 public:
  using Chunk = nb::ndarray<nb::numpy, float, nb::ndim<2>>;

  NativePolicy(const nb::bytes& checkpoint, const nb::dict& given, bool reuses) : reuses_(reuses) {
    const Options options = options_of(given);
    const std::string name = checkpoint.c_str();
    unlocked([&] { engine_ = std::make_unique<Engine>(name, options); });
  }

  nb::dict info() const {
    const PolicyInfo own = engine_->checkpoint().info();
    nb::dict info;
    info["model"] = own.model;
    info["cameras"] = nb::tuple(nb::cast(own.cameras));
    info["state_groups"] = sizes_of(own.state_groups);
    info["action_groups"] = sizes_of(own.action_groups);
    info["state_names"] = nb::tuple(nb::cast(own.state_names));
    info["action_names"] = nb::tuple(nb::cast(own.action_names));
    for (const auto& [key, size] : {std::pair("state_dim", own.state_dim),
                                    {"action_dim", own.action_dim},
                                    {"horizon", own.horizon},
                                    {"action_steps", own.action_steps},
                                    {"noise_rows", own.noise_rows},
                                    {"noise_dim", own.noise_dim},
                                    {"steps", own.steps}}) {
      info[key] = size;
    }
    return info;
  }

  std::map<std::string, std::int64_t> alarms() const { return engine_->alarms().counts(); }
  Index max_trained_delay() const { return engine_->checkpoint().processing.chunking.max_trained_delay; }

  std::string metadata_json() const {
    const std::optional<Json>& metadata = engine_->checkpoint().processing.metadata;
    return metadata ? metadata->dump() : "{}";
  }

  /// Each `robot` has its own history for the guards and for temporal ensembling.
  Chunk infer(nb::handle observation, nb::handle options, int robot) {
    Converter convert;
    const Message seen = convert(observation, "observation");
    const Message asked = convert(options, "options");
    auto actions = std::make_unique<Actions>();
    unlocked([&] { *actions = run(seen, asked, robot); });
    const nb::capsule owner(actions.get(), [](void* held) noexcept { delete static_cast<Actions*>(held); });
    Actions& kept = *actions.release();
    return {kept.values.data(), {static_cast<std::size_t>(kept.horizon), static_cast<std::size_t>(kept.dim)}, owner};
  }

  void reset() {
    unlocked([&] {
      const std::scoped_lock lock(turn_);
      robots_.clear();
    });
  }

 private:
  Actions run(const Message& observation, const Message& options, int robot) {
    const Checkpoint& checkpoint = engine_->checkpoint();
    const Query query = read_query(checkpoint, observation, options);
    const std::scoped_lock lock(turn_);
    for (const std::string& warning : query.warnings) warn_(warning);
    RobotHistory& history = robots_.try_emplace(robot, engine_->new_robot()).first->second;
    if (query.starts_episode) history.start_episode();
    return engine_->infer(query.observation, query.sampling, next_seed_, reuses_ ? &cache_ : nullptr, history);
  }

  bool reuses_;
  std::unique_ptr<Engine> engine_;
  WarnOnce warn_{{keep_warning}};
  CallMutex turn_;
  std::map<int, RobotHistory> robots_;
  SessionCache cache_;
  std::uint64_t next_seed_ = 0;
};

}  // namespace
}  // namespace sinew::python

// NOLINTNEXTLINE(performance-unnecessary-value-param)
NB_MODULE(_native, module) {
  namespace nb = nanobind;
  using sinew::python::NativePolicy;
  nb::set_leak_warnings(false);  // A policy that a daemon thread holds is not a leak.
  module.attr("version") = SINEW_VERSION;
  PyObject* error = PyErr_NewExceptionWithDoc("sinew.Error", "Bad input: a file, an option or an observation.",
                                              PyExc_ValueError, nullptr);
  module.attr("Error") = nb::handle(error);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* kind) {
        try {
          std::rethrow_exception(thrown);
        } catch (const sinew::Error& refusal) {
          PyErr_SetString(static_cast<PyObject*>(kind), sinew::as_utf8(refusal.what()).c_str());
        }
      },
      error);
  module.def("option_kinds", sinew::python::option_kinds);
  module.def("module_folder_for", sinew::python::module_folder_for);
  sinew::python::bind_chunk_schedule(module);
  nb::class_<NativePolicy>(module, "Policy")
      .def(nb::init<const nb::bytes&, const nb::dict&, bool>())
      .def("info", &NativePolicy::info)
      .def("alarms", &NativePolicy::alarms)
      .def("max_trained_delay", &NativePolicy::max_trained_delay)
      .def("metadata_json", &NativePolicy::metadata_json)
      .def("reset", &NativePolicy::reset)
      .def("infer", &NativePolicy::infer, nb::arg("observation").none(), nb::arg("options"), nb::arg("robot") = 0);
}
