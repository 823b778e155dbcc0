#include "train/tensorboard.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <chrono>

#include "base/digest.h"

namespace sinew::train {
namespace {

template <class Number>
std::string bytes_of(Number number) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(Number)>>(number);
  return {bytes.begin(), bytes.end()};
}

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string field(int number, Index value) { return varint(number << 3) + varint(value); }
std::string field(int number, double value) { return varint(number << 3 | 1) + bytes_of(value); }
std::string field(int number, const std::string& value) {
  return varint(number << 3 | 2) + varint(value.size()) + value;
}
std::string field(int number, float value) { return varint(number << 3 | 5) + bytes_of(value); }

std::string with_checksum(const std::string& bytes) {
  return bytes + bytes_of(std::rotr(crc32c(bytes), 15) + 0xa282ead8U);
}

double now() { return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count(); }

/// They are read in the order of their names.
Path new_file(const Path& folder) {
  make_folder(folder);
  return folder / fmt::format("events.out.tfevents.{:.6f}.sinew.{}", now(), getpid());
}

}  // namespace

EventLog::EventLog(const Path& folder, Index first_step) : file_(new_file(folder), O_WRONLY | O_CREAT | O_EXCL) {
  write(0, field(3, std::string("brain.Event:2")));
  write(first_step, field(7, field(1, Index{1})));
}

void EventLog::add(Index step, const std::map<std::string, double>& scalars) const {
  std::string summary;
  for (const auto& [tag, value] : scalars) summary += field(1, field(1, tag) + field(2, to_float(value)));
  write(step, field(5, summary));
}

void EventLog::write(Index step, const std::string& payload) const {
  const std::string event = field(1, now()) + field(2, step) + payload;
  file_.write(with_checksum(bytes_of(std::uint64_t{event.size()})) + with_checksum(event));
}

}  // namespace sinew::train
