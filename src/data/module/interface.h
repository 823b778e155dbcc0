// The boundary between the engine and the module that holds Arrow and FFmpeg. It may have another compiler and another
// libstdc++, so only plain data crosses it, and no exception.
#pragma once

#include <cstdint>

namespace sinew::data::raw {

/// Null, or a message that is valid until the thread's next call.
using Failure = const char*;

struct Bytes {
  const char* data;  ///< Null for a cell that is null.
  std::int64_t size;
};

/// A column in some rows. It has numbers, or else texts or files.
struct Cells {
  std::int64_t width;
  const double* numbers;  ///< [rows, width], with NaN for null.
  const Bytes* bytes;
};

struct Table {
  virtual ~Table() = default;
  virtual int groups() const = 0;
  virtual std::int64_t rows_in(int group) const = 0;
  virtual bool has(const char* column) const = 0;
  /// A group of -1 is the whole file.
  virtual Failure start(const char* const* columns, int count, int group, int rows_at_once) = 0;
  /// Fills in one Cells for each column, valid until the next call. At the end there are no rows.
  virtual Failure next(Cells* cells, std::int64_t* rows) = 0;
};

/// The frames that a file's index lists. One thread may use it at a time.
struct Video {
  virtual ~Video() = default;
  virtual std::int64_t frames() const = 0;
  /// Since the first frame.
  virtual double seconds_at(std::int64_t frame) const = 0;
  /// False if the file was cut off before it.
  virtual bool holds(std::int64_t frame) const = 0;
};

struct Picture {
  int width;
  int height;
  int stride;
  const std::uint8_t* rgb;  ///< Valid until the decoder's next call.
};

struct Decoder {
  virtual ~Decoder() = default;
  virtual Failure decode(Video& video, std::int64_t frame, Picture* picture) = 0;
};

struct Interface {
  const char* digest;  ///< Of the module's sources. It stays first, whatever else changes.
  Failure (*open_table)(const char* path, Table** table);
  Failure (*open_video)(const char* path, Video** video);
  Failure (*make_decoder)(Decoder** decoder);
};

constexpr const char* kInterfaceSymbol = "sinew_data_interface";

}  // namespace sinew::data::raw
