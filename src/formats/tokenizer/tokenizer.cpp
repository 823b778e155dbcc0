#include "formats/tokenizer/tokenizer.h"

namespace sinew {

std::unique_ptr<Tokenizer> read_gemma_tokenizer(const Path& file) {
  const std::string bytes = read_file(file, Tokenizer::kMaxFileBytes);
  const bool is_json = file.extension() == ".json" || bytes.starts_with('{');
  return is_json ? parse_tokenizer_json(bytes, file) : parse_sentencepiece(bytes, file);
}

}  // namespace sinew
