#include "backends/torch/canvases.h"

#include "base/error.h"

namespace sinew::aten {
namespace {

constexpr Index kCanvasSides[] = {256, 512, 640, 1024, 1280, 1920};

void widen(Canvas& canvas, const ImagePlan& plan) {
  canvas.steps.resize(plan.steps.size());
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const auto& [arithmetic, across, down, share, nudge] = plan.steps[i];
    Canvas::Step& step = canvas.steps[i];
    step = {arithmetic, std::max({step.side, across.size(), down.size()}),
            std::max({step.taps, across.taps, down.taps})};
  }
}

bool fits_canvas(const Canvas& canvas, const View& view) {
  const auto fits = [](const Canvas::Step& room, const Resampling& step) {
    return std::max(step.across.size(), step.down.size()) <= room.side &&
           std::max(step.across.taps, step.down.taps) <= room.taps;
  };
  return std::max(view.width, view.height) <= canvas.side && std::ranges::equal(canvas.steps, view.plan.steps, fits);
}

}  // namespace

std::vector<Canvas> canvases_for(const ImagePlanner& plan_image, Index longest_side) {
  std::vector<Canvas> canvases;
  Canvas canvas;
  for (const Index side : kCanvasSides) {
    canvas.side = side;
    // Several shapes are tried, because the largest image does not always need the most filter taps or the most room.
    for (const Index longer : {side / 8, side - 7, side - 3, side - 2, side - 1, side}) {
      for (const Index shorter : {longer, longer * 3 / 4, longer * 9 / 16, ceil_div(longer, 3)}) {
        try {
          widen(canvas, plan_image({longer, shorter}));
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a shape that the model refuses needs no room.
        }
      }
    }
    canvases.push_back(canvas);
    if (side >= longest_side) break;
  }
  return canvases;
}

Index choose_canvas(std::span<const Canvas> canvases, const Bucket& bucket, std::span<const Sample> samples) {
  const auto found = std::ranges::find_if(canvases, [&](const Canvas& canvas) {
    return canvas.is_offered(bucket) && std::ranges::all_of(samples, [&](const Sample& sample) {
             return std::ranges::all_of(sample.views,
                                        [&](const View& view) { return view.is_encoded || fits_canvas(canvas, view); });
           });
  });
  return found == canvases.end() ? kNoCanvas : found - canvases.begin();
}

}  // namespace sinew::aten
