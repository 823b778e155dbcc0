#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <thread>

#include "base/reporter.h"
#include "processing/query.h"

namespace sinew::serve {

/// One observation with its actions or its error.
struct Record {
  std::string client;
  /// The query is empty if it could not be parsed. If the model ran, it holds the noise that was used.
  std::optional<Query> query;
  std::optional<Actions> actions;
  std::string error;
};

/// Writes each record as a folder that `sinew infer` can replay, on a thread of its own.
class Recorder {
 public:
  /// Creates the folder. Throws Error if it is not writable.
  static void prepare_folder(const Path& folder);

  /// `flags` are the command-line flags that load the same policy.
  Recorder(const Path& folder, const Checkpoint& checkpoint, std::vector<std::string> flags, WarnOnce& warn);
  /// Writes the records that are still queued.
  ~Recorder();

  /// Queues a record. It blocks while the queue is full, so that no record is lost.
  void add(Record record);
  /// Writes a record on the calling thread, so that a large one holds up no other.
  void write_now(const Record& record);

 private:
  std::string next_name();
  void work();
  void write_or_warn(const std::string& name, const Record& record);
  void write(const std::string& name, const Record& record) const;

  Path folder_;
  const Checkpoint& checkpoint_;
  std::vector<std::string> flags_;
  WarnOnce& warn_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<std::string, Record>> waiting_;
  Index waiting_bytes_ = 0;  ///< This includes the record that is being written.
  std::atomic<Index> count_ = 0;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace sinew::serve
