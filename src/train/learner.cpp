#include "train/learner.h"

#include "backends/torch/executable.h"
#include "base/cores.h"
#include "base/text.h"

namespace sinew::train {

Learner::Learner(Python python, const std::string& device, int threads) : python_(python) {
  // Looking at a device opens it, so it must be this rank's own.
  const std::string place_on_host = environment("LOCAL_RANK");
  aten::check_device(is_one_of(device, {"cuda", "npu"}) && !place_on_host.empty() ? device + ":" + place_on_host
                                                                                  : device);
  const nlohmann::json place = ask("join", {{"device", device}, {"threads", threads}, {"cores", available_cores()}});
  rank = place["rank"];
  ranks = place["ranks"];
  ranks_on_host = place["ranks_on_host"];
  this->device = place["device"];
  greatest(0);  // HCCL connects at the first collective, with a short timeout of its own.
}

nlohmann::json ask_python(Python python, const std::string& method, nlohmann::json arguments) {
  arguments["method"] = method;
  const char* text = python(arguments.dump().c_str());
  if (text == nullptr) throw aten::DeviceFailure("Python gave no answer");
  const nlohmann::json answer = nlohmann::json::parse(text);
  if (answer.contains("refusal")) throw Error(answer["refusal"]);
  if (answer.contains("failure")) throw aten::DeviceFailure("PyTorch: " + answer["failure"].get<std::string>());
  return answer["result"];
}

void Learner::put(const std::string& kind, const std::string& name, const Tensor& tensor) const {
  const std::vector<float> values = tensor.floats();
  tensor.evict();
  ask("put", {{"kind", kind}, {"name", name}, {"address", reinterpret_cast<std::uintptr_t>(values.data())}});
}

Tensor Learner::get(const std::string& kind, const std::string& name, const Dims& dims) const {
  const auto fetch = [=, this] {
    const Buffer buffer(count_of(dims) * Index{sizeof(float)});
    ask("get", {{"kind", kind}, {"name", name}, {"address", reinterpret_cast<std::uintptr_t>(buffer.data())}});
    return Tensor(DType::f32, dims, buffer);
  };
  return Tensor::deferred(DType::f32, dims, fetch, [=] { return kind + name; });
}

}  // namespace sinew::train
