#include "inspect/profile/timeline.h"

#include <openssl/evp.h>
#include <zlib.h>

#include <utility>

namespace sinew::profile {
namespace {

constexpr std::size_t kTileEvents = 32'768;
constexpr Index kMaxOverviewBlocks = 150'000;
constexpr std::size_t kMaxDetailedCalls = 200'000;
constexpr Index kMaxTextBytes = 24 * kMiB;
constexpr std::size_t kMaxTimelineNameLength = 300;
constexpr std::size_t kMaxStackLength = 4000;
constexpr std::size_t kMaxFrames = 200;

/// Returns the band of rows for a kind of event, counted from the top, and its label's suffix. Python functions get
/// their own band, so that they do not push operators past the deepest row.
std::pair<int, const char*> band_of(Kind kind) {
  if (kind == Kind::background) return {3, ", calls"};
  if (kind == Kind::signal || kind == Kind::transfer) return {4, ", tasks"};
  return {kind < Kind::compute ? 2 : (kind == Kind::communication ? 1 : 0), ""};
}

void put_varint(std::vector<unsigned char>& bytes, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes.push_back(value | 0x80);
  bytes.push_back(value);
}

}  // namespace

Timeline::Tile TimelineWriter::pack(const std::vector<Block>& blocks) {
  Timeline::Tile tile{blocks.empty() ? 0 : blocks[0].start, std::ssize(blocks)};
  std::vector<unsigned char> bytes;
  Nanoseconds before = tile.start;
  for (const Block& block : blocks) {
    put_varint(bytes, block.start - std::exchange(before, block.start));
    put_varint(bytes, block.duration);
    put_varint(bytes, block.row);
    put_varint(bytes, block.count == 1 ? Index{2} * block.call : 2 * block.count + 1);
    put_varint(bytes, block.lead);
    put_varint(bytes, block.launch_row ? *block.launch_row + 1 : 0);
  }
  uLongf size = compressBound(bytes.size());
  std::vector<unsigned char> packed(size);
  if (compress2(packed.data(), &size, bytes.data(), bytes.size(), Z_BEST_SPEED) != Z_OK) throw std::bad_alloc();
  tile.data.resize(size / 3 * 4 + 5);
  tile.data.resize(
      EVP_EncodeBlock(reinterpret_cast<unsigned char*>(tile.data.data()), packed.data(), static_cast<int>(size)));
  return tile;
}

void TimelineWriter::add_to_overview(const Block& block) {
  const bool is_short = block.count > 1 || block.duration < timeline_.resolution;
  Index& growing = growing_[block.row];
  if (is_short && growing >= 0 && block.start - overview_[growing].start < timeline_.resolution) {
    Block& merged = overview_[growing];
    merged.duration = std::max(merged.duration, block.start + block.duration - merged.start);
    merged.count += block.count;
    return;
  }
  growing = is_short ? std::ssize(overview_) : -1;
  overview_.push_back(block);
}

void TimelineWriter::coarsen() {
  // A timeline's share of the blocks follows its share of the detail.
  const Index max_blocks = std::clamp<Index>(detail_ / 100, Index{20} * kMaxRows, kMaxOverviewBlocks);
  if (std::ssize(overview_) < max_blocks) return;
  while (std::ssize(overview_) > max_blocks * 3 / 4 && timeline_.resolution < kLatest) {
    timeline_.resolution =
        std::max<Nanoseconds>({1, 2 * timeline_.resolution, (recording_.last - recording_.first) / max_blocks});
    std::ranges::fill(growing_, -1);
    for (const Block& block : std::exchange(overview_, {})) add_to_overview(block);
  }
}

std::uint32_t TimelineWriter::place_of(Name name, std::size_t max_length) {
  constexpr Index kOverhead = 64;
  if (text_bytes_ > kMaxTextBytes && !names_.contains(name)) name = Names::kOthers;
  const auto [place, is_new] = names_.try_emplace(name, names_.size());
  if (is_new) {
    text_bytes_ += std::ssize(timeline_.names.emplace_back(recording_.names[name].substr(0, max_length))) + kOverhead;
  }
  return place->second;
}

std::uint32_t TimelineWriter::call_of(const Event& event, Name name, std::uint32_t caller) {
  // Sinew's kernels are shown by their type, and their own name is their module's.
  const bool has_module = event.kind == Kind::compute && recording_.platform == Platform::sinew && event.name != name;
  Timeline::Call call{caller, place_of(name, kMaxTimelineNameLength), place_of(event.shapes, kMaxTimelineNameLength),
                      place_of(has_module ? event.name : event.stack, kMaxStackLength)};
  if (calls_.size() >= kMaxDetailedCalls && !calls_.contains(call)) call = {.name = call.name};
  const auto [place, is_new] = calls_.try_emplace(call, timeline_.calls.size());
  if (is_new) timeline_.calls.push_back(call);
  return place->second;
}

std::optional<std::uint32_t> TimelineWriter::row_of(const Event& event) {
  const auto [band, suffix] = band_of(event.kind);
  LaneState& lane = lanes_[{band, event.lane}];
  while (!lane.open_ends.empty() && lane.open_ends.back() <= event.start) lane.open_ends.pop_back();
  const std::size_t depth = lane.open_ends.size();
  if (depth == kMaxDepth || (depth == lane.rows.size() && timeline_.rows.size() == kMaxRows)) return std::nullopt;
  // Rounding lets neighbours overlap a little.
  constexpr Nanoseconds kSlack = 10;
  lane.open_ends.push_back(event.end() - std::min(kSlack, event.duration));
  if (depth == lane.rows.size()) {
    const Lane& named = recording_.lanes[event.lane];
    lane.rows.push_back(timeline_.rows.size());
    timeline_.rows.push_back({fmt::format("{} · {}{}", named.process, named.thread, suffix), static_cast<int>(depth)});
    growing_.push_back(-1);
  }
  return lane.rows[depth];
}

void TimelineWriter::add(const Event& event, Name name) {
  std::vector<Frame>& stack = stacks_[event.lane];
  while (!stack.empty() && stack.back().end <= event.start) stack.pop_back();
  if (event.kind == Kind::launch) {
    if (!stack.empty()) launches_.remember(event.link, {event.start, stack.back()});
    return;
  }
  const bool is_on_host = event.kind < Kind::compute;
  const std::optional<Launch> launch = is_on_host || event.link == 0 ? std::nullopt : launches_.recall(event.link);
  const std::uint32_t caller = launch ? launch->frame.call : (stack.empty() ? 0 : stack.back().call);
  const Frame frame{event.end(), call_of(event, name, caller), row_of(event)};
  // Each step has a name of its own, which would make every call in it a new one.
  if (is_on_host && event.kind != Kind::step && stack.size() < kMaxFrames) stack.push_back(frame);
  if (is_on_host && event.link != 0) launches_.remember(event.link, {event.start, frame});
  if (!frame.row) return;
  add_block({event.start - recording_.first, event.duration, frame.call, *frame.row, 1,
             launch ? event.start - launch->time : 0, launch ? launch->frame.row : std::nullopt});
}

void TimelineWriter::add_block(const Block& block) {
  add_to_overview(block);
  coarsen();
  if (++timeline_.events > detail_) return;
  tile_.push_back(block);
  timeline_.tiles_end = block.start;
  if (tile_.size() == kTileEvents) timeline_.tiles.push_back(pack(std::exchange(tile_, {})));
}

Timeline TimelineWriter::finish() {
  timeline_.span = recording_.last - recording_.first;
  timeline_.overview = pack(overview_);
  timeline_.tiles.push_back(pack(tile_));
  if (timeline_.resolution == 0) timeline_.tiles.clear();
  if (timeline_.events <= detail_) timeline_.tiles_end = timeline_.span;
  for (const auto& [place, lane] : lanes_) {
    timeline_.order.insert(timeline_.order.end(), lane.rows.begin(), lane.rows.end());
  }
  return std::move(timeline_);
}

}  // namespace sinew::profile
