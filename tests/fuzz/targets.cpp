// libFuzzer's targets. For any input, each must return a result or throw an Error. tools/fuzz/fuzz.py sets the
// environment variables.
#include <fstream>

#include "backends/cpu/weight_cache.h"
#include "base/text.h"
#include "data/dataset.h"
#include "formats/image/image.h"
#include "formats/image/render.h"
#include "formats/npy.h"
#include "formats/orbax/zarr.h"
#include "formats/pt.h"
#include "formats/safetensors.h"
#include "inspect/dump/diff.h"
#include "inspect/profile/results.h"
#include "policy/loader.h"
#include "processing/query.h"
#include "serve/groot_protocol.h"
#include "serve/lerobot/messages.h"
#include "serve/openpi_protocol.h"
#include "serve/zmtp.h"

namespace sinew::fuzz {
namespace {

using Target = std::function<void(std::string_view)>;

/// A checkpoint, with an observation and whatever else the target needs beside it. It is the fuzzer's own copy.
Path folder() { return environment("SINEW_FUZZ_CASE"); }

Checkpoint read_case() {
  const Path backbone = folder() / "backbone";
  Options options{.on_warning = [](const std::string& /*message*/) {}};
  if (is_folder(backbone)) {
    options.backbone = backbone;
    options.embodiment = Json::read(folder() / "observation.json")["embodiment"].string();
  }
  return read_checkpoint(folder() / "checkpoint", options, Purpose::run);
}

const Checkpoint& checkpoint() {
  static const Checkpoint kRead = read_case();
  return kRead;
}

/// Replaces one of the case's files with the bytes.
Path planted(std::string_view bytes) {
  Path file = folder() / environment("SINEW_FUZZ_FILE");
  std::filesystem::remove(file);
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

void render_all(const Inputs& inputs) {
  for (const CameraView& view : inputs.views) render_patches(*view.image, view.plan);
}

/// Does everything that the server does with a request, except running the model.
void prepare(const serve::Job& job) {
  for (Index i = 0; i < std::min<Index>(job.size(), 2); ++i) {
    const auto slot = job.batch ? std::optional(Slot{i, *job.batch}) : std::nullopt;
    const Query query = read_query(checkpoint(), job.observation, job.options, slot);
    render_all(prepare_inputs(checkpoint(), query.observation, query.sampling.rtc));
  }
}

void openpi_request(std::string_view bytes) {
  serve::Job job;
  serve::openpi::read_request(bytes, job);
  prepare(job);
}

void groot_request(std::string_view bytes) {
  const serve::groot::Request request(bytes);
  request.api_token();
  if (request.endpoint() != "get_action") {
    request.answer(checkpoint());
    return;
  }
  serve::Job job;
  request.fill(job);
  prepare(job);
}

void lerobot_request(std::string_view bytes) {
  namespace lerobot = serve::lerobot;
  static const lerobot::Contract kContract = [] {
    lerobot::Contract contract(checkpoint(), {.name = "arm", .cameras = {"a=5x4"}}, {},
                               {[](const std::string& /*text*/) {}});
    contract.artifact = "artifact";
    return contract;
  }();
  const lerobot::Envelope request(bytes);
  request.header.error("malformed", request.type);
  if (request.type == "open") {
    lerobot::check_open(kContract, request);
    return;
  }
  serve::Job job;
  lerobot::read_observation(kContract, "rtc_guided", request, job, [](const std::string& /*warning*/) {});
  request.header.reply("action", lerobot::context_of(request));
  prepare(job);
}

/// The first byte says how many bytes arrive at a time.
void zmtp_stream(std::string_view bytes) {
  constexpr Index kMaxBody = 300;
  serve::zmtp::Reader reader(kMaxBody);
  const std::size_t step = bytes.empty() ? 1 : 1 + static_cast<std::uint8_t>(bytes[0]);
  for (std::size_t at = 1, count = 0; at < bytes.size(); at += count) {
    const std::span<char> room = reader.room();
    count = bytes.copy(room.data(), std::min(room.size(), step), at);
    ensure(count > 0, "there must always be room");
    const std::optional<serve::zmtp::Event> event = reader.commit(static_cast<Index>(count));
    if (!event) continue;
    ensure(std::ssize(event->body) <= kMaxBody, "a body must be within the limit");
    serve::zmtp::encode_message(event->envelope, event->body);
  }
}

void safetensors(std::string_view bytes) {
  for (const auto& [name, tensor] : read_safetensors(planted(bytes))) tensor.floats();
}

void ocdbt(std::string_view bytes) {
  planted(bytes);
  orbax::read_ocdbt([](const std::string& name) { return folder() / "d/.." / Path(name).relative_path(); });
}

/// The input is the array's metadata, a null byte, and then the contents of every chunk.
void zarr(std::string_view bytes) {
  const std::size_t end = std::min(bytes.find('\0'), bytes.size());
  const orbax::ZarrArray array("array", [&](const std::string& name) {
    return orbax::Blob{name, name == ".zarray" ? bytes.substr(0, end) : bytes.substr(std::min(end + 1, bytes.size()))};
  });
  if (count_of(array.dims()) < kMiB) array.part().loaded().floats();
}

/// The input is XORed into a valid cache entry. If the input's length is odd, the entry is resized to it.
void weight_cache(std::string_view bytes) {
  constexpr Index kBytes = 64;
  static cpu::WeightCache cache(folder() / "cache", {[](const std::string& /*message*/) {}});
  static const Path kFile = [] {
    cache.store("key", Buffer(kBytes), kBytes);
    return std::filesystem::directory_iterator(folder() / "cache")->path();
  }();
  static const std::string kWhole = read_file(kFile, kMiB);
  std::string entry = kWhole;
  if (bytes.size() % 2 == 1) entry.resize(bytes.size());
  for (std::size_t i = 0; i < std::min(entry.size(), bytes.size()); ++i) entry[i] ^= bytes[i];
  std::filesystem::remove(kFile);
  std::ofstream(kFile, std::ios::binary) << entry;
  ensure(cache.load("key", Buffer(kBytes), kBytes) == (entry == kWhole), "only a whole entry may load");
}

/// Loads the whole checkpoint, because its settings and tokenizers can only be checked together.
void whole_checkpoint(std::string_view bytes) {
  planted(bytes);
  static const Observation kObservation = read_observation(folder() / "observation.json");
  render_all(prepare_inputs(read_case(), kObservation));
}

void one_tensor(std::string_view bytes) {
  // With a stride of 0, a small file holds a tensor of any size.
  if (const Array array = parse_pt(bytes).array; array.count() < kMiB) array.floats();
}

void whole_profile(std::string_view bytes) {
  const auto ranks =
      profile::analyse_profiles({planted(bytes)}, /*with_timelines=*/true, {[](const std::string& /*warning*/) {}})[0];
  encode({profile::summarise(ranks), profile::pictures_of(ranks)});
}

void whole_dataset(std::string_view bytes) {
  planted(bytes);
  const Reporter quiet{[](const std::string& /*warning*/) {}};
  const data::Catalog catalog(folder());
  data::Selection selection = data::select(catalog, {});
  if (!catalog.episode_task_keys.empty()) selection.episode_task_key = catalog.episode_task_keys.back();
  const data::Dataset dataset(catalog, selection, quiet);
  dataset.require_sound(quiet);
  data::Decoder decoder;
  dataset.observation(dataset.frames().count() - 1, decoder);
  dataset.actions(0, 3);
  dataset.digest();
}

Target target_named(const std::string& name) {
  const std::map<std::string, Target> targets = {
      {"openpi-request", openpi_request},
      {"groot-request", groot_request},
      {"lerobot-request", lerobot_request},
      {"zmtp", zmtp_stream},
      {"action-limits", [](std::string_view bytes) { ActionLimits(planted(bytes), checkpoint().processing); }},
      {"json", [](std::string_view bytes) { Message::of(Json::read_with_nans(planted(bytes), kMiB)); }},
      {"npy", [](std::string_view bytes) { read_npy(planted(bytes)); }},
      {"image",
       [](std::string_view bytes) {
         peek_image_size(bytes);
         decode_image(bytes);
       }},
      {"observation", [](std::string_view bytes) { read_observation(planted(bytes)); }},
      {"recipe", [](std::string_view bytes) { read_recipe(planted(bytes)); }},
      {"profile", whole_profile},
      {"pt", one_tensor},
      {"dump",
       [](std::string_view bytes) {
         const dump::Diff diff =
             dump::diff(planted(bytes), planted(bytes), {}, {[](const std::string& /*warning*/) {}});
         encode({diff.summary, diff.tensors.read(0, diff.tensors.size())});
       }},
      {"dataset", whole_dataset},
      {"safetensors", safetensors},
      {"ocdbt", ocdbt},
      {"zarr", zarr},
      {"weight-cache", weight_cache},
      {"checkpoint", whole_checkpoint}};
  return targets.at(name);
}

}  // namespace
}  // namespace sinew::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const sinew::fuzz::Target kTarget = sinew::fuzz::target_named(sinew::environment("SINEW_FUZZ_TARGET"));
  try {
    kTarget({reinterpret_cast<const char*>(data), size});
  } catch (const sinew::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
  return 0;
}
