#pragma once

#include <map>

#include "base/file.h"

namespace sinew::train {

/// Scalars in TensorBoard's format: Protobuf's encoding of an Event, in a TFRecord.
class EventLog {
 public:
  /// TensorBoard then drops what an earlier run logged from `first_step` on.
  EventLog(const Path& folder, Index first_step);

  void add(Index step, const std::map<std::string, double>& scalars) const;

 private:
  void write(Index step, const std::string& payload) const;

  File file_;
};

}  // namespace sinew::train
