// The module's one exported symbol.
#include "backends/torch/module/executable.h"
#include "backends/torch/module/loss.h"

namespace sinew::aten {
namespace {

std::string answer(Verb verb, void*& handle, std::string_view request, const Engine& engine) {
  auto* executable = static_cast<Executable*>(handle);
  switch (verb) {
    case Verb::list_devices:
      return wire::encode(list_devices());
    case Verb::check_device: {
      const auto program = wire::decode<Program>(request);
      return Device(program.device, program.folder).name();
    }
    case Verb::status:
      return wire::encode(executable->status());
    case Verb::compile:
      handle = new Executable(wire::decode<Program>(request), engine);
      break;
    case Verb::run:
      executable->run(wire::decode<Call>(request), engine);
      break;
    case Verb::release:
      delete executable;
      break;
    case Verb::compile_loss:
      handle = new Loss(wire::decode<Program>(request), engine);
      break;
    case Verb::stage:
      static_cast<Loss*>(handle)->stage(wire::decode<Call>(request), engine);
      break;
    case Verb::release_loss:
      delete static_cast<Loss*>(handle);
  }
  return "";
}

Result serve(Verb verb, void** handle, const char* request, std::size_t size, const Host* host) {
  const auto reply = [&](Result result, const std::string& bytes) {
    host->reply(host->self, bytes.data(), bytes.size());
    return result;
  };
  try {
    return reply(Result::done, answer(verb, *handle, {request, size}, Engine(*host)));
  } catch (const Refusal& refusal) {
    return reply(Result::refused, refusal.what());
  } catch (const Interrupted&) {
    return Result::failed;
  } catch (const std::exception& error) {
    return reply(Result::failed, first_line(error));
  }
}

}  // namespace
}  // namespace sinew::aten

extern "C" SINEW_EXPORT const sinew::aten::Interface* sinew_torch_interface() {
  static constexpr sinew::aten::Interface kInterface{SINEW_TORCH_DIGEST, sinew::aten::serve};
  return &kInterface;
}
