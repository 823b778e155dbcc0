// Replaces the dataset readers for gpu_check, because a bare machine has neither Arrow nor FFmpeg. Whatever a file
// holds, it reads as one episode of made-up frames. gpu_kit.py writes the matching meta/ folder.
#include <cmath>
#include <string>
#include <vector>

#include "data/module/interface.h"

namespace sinew::data::raw {
namespace {

constexpr int kFrames = 64;
constexpr int kJoints = 6;
constexpr double kFps = 30;
constexpr int kWidth = 320;
constexpr int kHeight = 240;

class MadeUpTable final : public Table {
 public:
  int groups() const override { return 1; }
  std::int64_t rows_in(int /*group*/) const override { return kFrames; }
  bool has(const char* /*column*/) const override { return true; }

  Failure start(const char* const* columns, int count, int /*group*/, int /*rows_at_once*/) override {
    columns_.clear();
    for (const std::string& name : std::vector<std::string>(columns, columns + count)) {
      std::vector<double>& values = columns_.emplace_back();
      for (int frame = 0; frame < kFrames; ++frame) {
        if (name == "action" || name == "observation.state") {
          for (int joint = 0; joint < kJoints; ++joint) values.push_back(std::sin(0.1 * frame + joint));
        } else {
          values.push_back(name == "timestamp" ? frame / kFps : (name == "frame_index" ? frame : 0));
        }
      }
    }
    rows_left_ = kFrames;
    return nullptr;
  }

  Failure next(Cells* cells, std::int64_t* rows) override {
    for (const std::vector<double>& values : columns_) {
      *cells++ = {std::ssize(values) / kFrames, values.data(), nullptr};
    }
    *rows = rows_left_;
    rows_left_ = 0;
    return nullptr;
  }

 private:
  std::vector<std::vector<double>> columns_;
  int rows_left_ = 0;
};

struct MadeUpVideo final : Video {
  std::int64_t frames() const override { return kFrames; }
  double seconds_at(std::int64_t frame) const override { return static_cast<double>(frame) / kFps; }
  bool holds(std::int64_t /*frame*/) const override { return true; }
};

class MadeUpDecoder final : public Decoder {
 public:
  Failure decode(Video& /*video*/, std::int64_t frame, Picture* picture) override {
    for (std::size_t i = 0; i < rgb_.size(); ++i) rgb_[i] = static_cast<std::uint8_t>(i / 7 + 3 * frame);
    *picture = {kWidth, kHeight, 3 * kWidth, rgb_.data()};
    return nullptr;
  }

 private:
  std::vector<std::uint8_t> rgb_ = std::vector<std::uint8_t>(std::size_t{3} * kWidth * kHeight);
};

template <class MadeUp, class Reader>
Failure make(Reader** reader) {
  *reader = new MadeUp();
  return nullptr;
}

}  // namespace
}  // namespace sinew::data::raw

extern "C" __attribute__((visibility("default"))) const sinew::data::raw::Interface* sinew_data_interface() {
  namespace raw = sinew::data::raw;
  static constexpr raw::Interface kInterface{
      SINEW_DATA_DIGEST, [](const char*, raw::Table** table) { return raw::make<raw::MadeUpTable>(table); },
      [](const char*, raw::Video** video) { return raw::make<raw::MadeUpVideo>(video); },
      raw::make<raw::MadeUpDecoder>};
  return &kInterface;
}
