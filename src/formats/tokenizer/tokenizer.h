#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace sinew {

using Tokens = std::vector<std::int32_t>;

/// Turns text into the ids that Hugging Face's tokenizer gives, the start token included.
class Tokenizer {
 public:
  static constexpr Index kMaxFileBytes = 128 * kMiB;

  /// Reads a `tokenizer.json` or a SentencePiece `tokenizer.model`, whatever the file is called.
  static std::unique_ptr<Tokenizer> read(const Path& file);

  virtual ~Tokenizer() = default;
  /// `text` must be valid UTF-8.
  virtual Tokens encode(std::string_view text) const = 0;
  /// Without the tokens that were added after training.
  virtual Index vocabulary() const = 0;
};

std::unique_ptr<Tokenizer> parse_tokenizer_json(std::string_view bytes, const Path& file);
std::unique_ptr<Tokenizer> parse_sentencepiece(std::string_view bytes, const Path& file);

}  // namespace sinew
