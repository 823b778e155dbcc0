// However a file is damaged, its reader must return a result or throw an Error that names it. The sanitizers catch
// memory errors.
#include <functional>

#include "formats/json.h"
#include "formats/npy.h"
#include "formats/orbax/store.h"
#include "formats/pt.h"
#include "formats/safetensors.h"
#include "formats/tokenizer/tokenizer.h"
#include "inspect/dump/diff.h"
#include "inspect/profile/results.h"
#include "runtime/recipe.h"
#include "sinew/observation.h"
#include "support/files.h"
#include "support/random.h"

namespace sinew::testing {
namespace {

struct Format {
  const char* name;
  const char* sample;
  std::function<void(const Path&)> read;
  bool may_be_cut = false;  ///< What is left of it is read, with a warning.
};

void PrintTo(const Format& format, std::ostream* out) { *out << format.name; }

void read_tensors(const Path& file) {
  for (const auto& [name, tensor] : read_safetensors(file)) tensor.floats();
}

void tokenize(const Path& file) { read_gemma_tokenizer(file)->encode("pick up the 红 <eos> cup\n", Specials::matched); }

void read_store(const Path& manifest) {
  orbax::read_ocdbt([&](const std::string& name) {
    return name == "manifest.ocdbt" ? manifest : in_repository("tests/data/openpi/deep-store") / name;
  });
}

void read_profile(const Path& file) {
  const auto ranks =
      profile::analyse_profiles({file}, /*with_timelines=*/true, {[](const std::string& /*warning*/) {}})[0];
  encode({profile::summarise(ranks), profile::pictures_of(ranks)});
  // A trace's damaged event is refused by itself, and the rest is read.
  for (const std::string& warning : ranks[0].warnings) {
    if (warning.ends_with("left out")) fail("{}", warning);
  }
}

void read_pt(const Path& file) {
  blaming(file, [&] { parse_pt(read_file(file, kMiB)).array.floats(); });
}

void read_dump(const Path& file) {
  dump::diff(file, file, {}, {[](const std::string& /*warning*/) {}});
}

class Damage : public ::testing::TestWithParam<Format> {
 protected:
  bool is_refused(std::string_view bytes) {
    const Path file = scratch.write("damaged", bytes);
    try {
      GetParam().read(file);
      return false;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::StartsWith(file.string()));
      return true;
    }
  }

  Scratch scratch;
  Random random{1};
  const std::string whole = contents(in_repository(GetParam().sample));
};

INSTANTIATE_TEST_SUITE_P(
    Formats, Damage,
    ::testing::Values(Format{"json", "examples/random/checkpoint/config.json", [](const Path& f) { Json::read(f); }},
                      Format{"recipe", "tests/data/recipe.json", read_recipe},
                      Format{"npy", "tests/data/lerobot/pi0-five-cameras/noise.npy", read_npy},
                      Format{"safetensors",
                             "examples/random/checkpoint/policy_preprocessor_step_3_normalizer_processor.safetensors",
                             read_tensors},
                      Format{"ocdbt", "tests/data/openpi/deep-store/manifest.ocdbt", read_store},
                      Format{"trace", "tests/data/profiles/trace_view.json", read_profile, true},
                      Format{"kernels", "tests/data/profiles/kernel_details.csv", read_profile, true},
                      Format{"database", "tests/data/profiles/kernels.db", read_profile, true},
                      Format{"pt", "tests/data/dump/tensor.pt", read_pt},
                      Format{"dump", "tests/data/dump/dump.json", read_dump},
                      Format{"png", "tests/data/lerobot/small.png", read_image},
                      Format{"jpeg", "tests/data/lerobot/wide.jpg", read_image},
                      Format{"tokenizer_json", "tests/data/tokenizer/tokenizer.json", tokenize},
                      Format{"sentencepiece", "tests/data/tokenizer/tokenizer.model", tokenize}));

TEST_P(Damage, ACutOffFileIsRefused) {
  ASSERT_FALSE(is_refused(whole));
  for (Index trial = 0; trial < 150; ++trial) {
    const Index size = trial < 20 ? trial : random.between(0, std::ssize(whole) - 1);
    EXPECT_TRUE(is_refused(whole.substr(0, size)) || GetParam().may_be_cut) << size << " bytes";
  }
}

TEST_P(Damage, ChangedBytesAreReadOrRefused) {
  const std::vector<std::string> splices = {"", "-", "9999999999", "1e99", "[", "\"", ",", "\xff\xff", {0}, "null"};
  int refused = 0;
  for (int trial = 0; trial < 400; ++trial) {
    std::string bytes = whole;
    const Index at =
        random.between(0, (random.one_in(2) ? std::min<Index>(200, std::ssize(whole)) : std::ssize(whole)) - 1);
    if (random.one_in(2)) {
      bytes[at] = static_cast<char>(random.one_in(2) ? random.between(0, 255) : random.between('0', '9'));
    } else {
      const std::string splice = random.pick(splices);
      bytes.replace(at, random.one_in(2) ? splice.size() : 1, splice);
    }
    refused += static_cast<int>(is_refused(bytes));
  }
  EXPECT_GT(refused, 20);
}

}  // namespace
}  // namespace sinew::testing
