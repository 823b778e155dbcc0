#include "cli/support/python_backend.h"

#include "base/installation.h"
#include "cli/support/python.h"
#include "formats/json.h"

namespace sinew::cli {

const BackendEntry& python_backend() {
  return *std::ranges::find_if(backends(), [](const BackendEntry& backend) { return backend.python.has_value(); });
}

// NOLINTNEXTLINE(bugprone-unchecked-optional-access)
const PythonModule& python_module() { return *python_backend().python; }

void become_module_host(std::string_view host, std::vector<std::string> words) {
  python_module().check_built();
  become_host({.python = Json::read(python_module().folder() / "built.json")["python"].string(),
               .host = host,
               .words = std::move(words),
               .remedy = "it is the Python that the torch back end was built for, so run `sinew build-torch` again"});
}

void move_into_python(const Invocation& invocation, const std::string& device) {
  if (invocation.host != nullptr) return;
  std::vector<std::string> words = {own_binary(), python_module().folder(), device};
  words.insert(words.end(), invocation.words.begin(), invocation.words.end());
  become_module_host("torch_command", std::move(words));
}

}  // namespace sinew::cli
