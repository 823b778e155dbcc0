#include "backends/torch/executable.h"

#include "backends/torch/interface.h"
#include "base/file.h"
#include "base/installation.h"
#include "base/plugin.h"
#include "base/text.h"
#include "runtime/device.h"

namespace sinew::aten {
namespace {

Path module_file() { return module_folder() / "libsinew_torch.so"; }

/// In a Python process, the module is already loaded, after PyTorch.
const Interface* load_interface() {
  check_built();
  return static_cast<const Interface*>(
      load_plugin(module_file(), kInterfaceSymbol, SINEW_TORCH_DIGEST, "sinew build-torch"));
}

/// One request, and the callbacks that serve it.
class Exchange {
 public:
  explicit Exchange(const Reporter& reporter, std::array<const graph::Graph*, 2> graphs = {})
      : reporter_(reporter), graphs_(graphs) {}

  std::string ask(Verb verb, void** handle, std::string_view request = {}) {
    static const Interface* const kInterface = load_interface();
    const Host host{this, reply, warn, progress, load};
    const Result result = kInterface->serve(verb, handle, request.data(), request.size(), &host);
    loaded_.evict();
    if (thrown_) std::rethrow_exception(thrown_);
    if (result == Result::refused && reply_.ends_with(kLacksBf16)) throw UnsupportedPrecision(reply_);
    if (result == Result::refused) throw Error(reply_);
    if (result == Result::failed) throw DeviceFailure("PyTorch: " + reply_);
    return std::move(reply_);
  }

 private:
  template <class Work>
  static bool guarded(void* self, const Work& work) {
    auto& exchange = *static_cast<Exchange*>(self);
    try {
      work(exchange);
    } catch (...) {
      exchange.thrown_ = std::current_exception();
    }
    return !exchange.thrown_;
  }

  static bool reply(void* self, const char* bytes, std::size_t size) {
    return guarded(self, [&](Exchange& e) { e.reply_.assign(bytes, size); });
  }

  static bool warn(void* self, const char* message) {
    return guarded(self, [&](Exchange& e) { e.reporter_.warn(message); });
  }

  static bool progress(void* self, const char* task, double fraction) {
    return guarded(self, [&](Exchange& e) { e.reporter_.progress(task, fraction); });
  }

  static const void* load(void* self, ModelGraph part, graph::ValueId id) {
    const void* numbers = nullptr;
    guarded(self, [&](Exchange& e) {
      std::exchange(e.loaded_, {}).evict();
      e.loaded_ = e.graphs_[static_cast<int>(part)]->values[id].constant.loaded();
      numbers = e.loaded_.data();
    });
    return numbers;
  }

  const Reporter& reporter_;
  std::array<const graph::Graph*, 2> graphs_;
  Tensor loaded_;
  std::string reply_;
  std::exception_ptr thrown_;
};

void release(Verb verb, void* handle) noexcept {
  try {
    Exchange({}).ask(verb, &handle);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a device that has failed cannot free either.
  }
}

}  // namespace

Path module_folder() {
  const std::string chosen = environment("SINEW_TORCH");
  return chosen.empty() ? installation_root() / "lib/sinew-torch" : std::filesystem::absolute(chosen);
}

std::string_view module_digest() { return SINEW_TORCH_DIGEST; }

bool is_built(const std::string& kind) {
  return is_file(kind.empty() ? module_file() : module_folder() / fmt::format("libsinew_torch_{}.so", kind));
}

void check_built() {
  if (is_built()) return;
  fail_in(module_folder(),
          "the torch back end is not built there; run `sinew build-torch`, or in a checkout `make torch`");
}

std::vector<std::string> list_devices() {
  void* no_handle = nullptr;
  return wire::decode<std::vector<std::string>>(Exchange({}).ask(Verb::list_devices, &no_handle));
}

void check_device(const std::string& name) {
  void* no_handle = nullptr;
  Exchange({}).ask(Verb::check_device, &no_handle, wire::encode(Program{.device = name, .folder = module_folder()}));
}

Net net_of(const graph::Graph& graph) {
  Net net{.nodes = graph.nodes, .inputs = graph.inputs, .outputs = graph.outputs};
  for (const graph::ValueInfo& value : graph.values) {
    net.values.push_back({value.shape, static_cast<bool>(value.constant), value.constant.dtype()});
  }
  return net;
}

Executable::Executable(Program program, const graph::Graph& main, const graph::Graph& vision, Reporter reporter)
    : reporter_(std::move(reporter)) {
  program.folder = module_folder();
  Exchange(reporter_, {&main, &vision}).ask(Verb::compile, &handle_, wire::encode(std::move(program)));
  reporter_.on_progress = {};  // The callback may refer to the loader's local variables.
}

Executable::~Executable() { release(Verb::release, handle_); }

void Executable::run(Call call) { Exchange(reporter_).ask(Verb::run, &handle_, wire::encode(std::move(call))); }

Status Executable::status() const { return wire::decode<Status>(Exchange(reporter_).ask(Verb::status, &handle_)); }

LossExecutable::LossExecutable(Program program, const graph::Graph& main, const graph::Graph& vision, Reporter reporter)
    : reporter_(std::move(reporter)), graphs_{&main, &vision} {
  program.folder = module_folder();
  Exchange(reporter_, graphs_).ask(Verb::compile_loss, &handle_, wire::encode(std::move(program)));
}

LossExecutable::~LossExecutable() { release(Verb::release_loss, handle_); }

void LossExecutable::stage(Call call) {
  Exchange(reporter_, graphs_).ask(Verb::stage, &handle_, wire::encode(std::move(call)));
}

}  // namespace sinew::aten
