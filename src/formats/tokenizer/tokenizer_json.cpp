// Hugging Face's tokenizer.json, as far as Gemma's uses it: a replacing normaliser and BPE with byte fallback.
#include <array>

#include "base/text.h"
#include "formats/json.h"
#include "formats/tokenizer/added_tokens.h"
#include "formats/tokenizer/bpe.h"

namespace sinew {
namespace {

constexpr Index kMaxId = Index{1} << 24;

[[noreturn]] void refuse_setting(const Json& setting) {
  setting.refuse(fmt::format("is {}, so this is not a tokenizer of Gemma's kind", setting.brief()));
}

void require_off(const Json& object, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (const auto setting = object.find(key); setting && !setting->is_off()) refuse_setting(*setting);
  }
}

void require_type(const Json& stage, std::string_view type) {
  if (stage.string_or("type", "") != type) refuse_setting(stage.find("type").value_or(stage));
}

/// The stages of a normaliser or the like, which may be one or a sequence of them.
std::vector<Json> stages_of(const Json& root, std::string_view name, std::string_view list) {
  const auto stage = root.find(name);
  if (!stage) return {};
  return (*stage)["type"].string() == "Sequence" ? (*stage)[list].items() : std::vector{*stage};
}

std::int32_t id_of(const Json& id) { return static_cast<std::int32_t>(id.integer(0, kMaxId)); }

class JsonTokenizer final : public Tokenizer {
 public:
  explicit JsonTokenizer(const Json& root) {
    if (!root.find("model")) root.refuse("is not a tokenizer; the file to give is tokenizer.json or tokenizer.model");
    read_model(root["model"]);
    read_normalizer(root);
    read_template(root);
    for (const Json& token : root["added_tokens"].items()) {
      require_off(token, {"single_word", "lstrip", "rstrip"});
      const std::string text = token["content"].string();
      if (token.boolean_or("normalized", false)) {
        added_after_normalizing_.add(normalize(text), id_of(token["id"]));
      } else {
        added_.add(text, id_of(token["id"]));
      }
    }
  }

  Tokens encode(std::string_view text) const override {
    Tokens tokens = start_;
    added_.encode(text, tokens, [&](std::string_view raw) {
      added_after_normalizing_.encode(normalize(raw), tokens,
                                      [&](std::string_view run) { merges_.apply(symbols_of(run), tokens); });
    });
    return tokens;
  }

  Index vocabulary() const override { return std::ssize(ids_); }

 private:
  void read_model(const Json& model) {
    require_type(model, "BPE");
    require_off(model, {"dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges"});
    if (!model["byte_fallback"].boolean()) refuse_setting(model["byte_fallback"]);
    for (const auto& [piece, id] : model["vocab"].members()) ids_[piece] = id_of(id);

    const auto known = [&](const std::string& piece, const Json& user) {
      const auto found = ids_.find(piece);
      if (found == ids_.end()) user.refuse(fmt::format("needs {:?}, which is not in the vocabulary", piece));
      return found->second;
    };
    for (const Json& merge : model["merges"].items()) {
      const auto [left, right] = halves_of(merge);
      merges_.add(known(left, merge), known(right, merge), known(left + right, merge));
    }
    // Gemma's vocabulary has no byte piece for a character that is a piece itself, such as the tab.
    for (int byte = 0; byte < 256; ++byte) {
      const std::string itself(1, static_cast<char>(byte));
      byte_ids_[byte] = known(ids_.contains(itself) && !ids_.contains(byte_piece(byte)) ? itself : byte_piece(byte),
                              model["byte_fallback"]);
    }
  }

  static std::string byte_piece(int byte) { return fmt::format("<0x{:02X}>", byte); }

  /// Older files write "a b", and newer ones ["a", "b"].
  static std::pair<std::string, std::string> halves_of(const Json& merge) {
    if (merge.is_string()) {
      const std::size_t space = merge.string().find(' ');
      if (space != std::string::npos) return {merge.string().substr(0, space), merge.string().substr(space + 1)};
    } else if (const auto halves = merge.strings(); halves.size() == 2) {
      return {halves[0], halves[1]};
    }
    merge.refuse("must be a pair of pieces");
  }

  void read_normalizer(const Json& root) {
    for (const Json& stage : stages_of(root, "normalizer", "normalizers")) {
      require_type(stage, "Replace");
      replacements_.emplace_back(stage["pattern"]["String"].string(), stage["content"].string());
    }
    // Gemma's splits at spaces, of which its normaliser leaves none.
    for (const Json& stage : stages_of(root, "pre_tokenizer", "pretokenizers")) {
      require_type(stage, "Split");
      require_off(stage, {"invert"});
      if (stage["pattern"].string_or("String", "") != " " || normalize(" ").find(' ') != std::string::npos) {
        refuse_setting(stage["pattern"]);
      }
    }
  }

  void read_template(const Json& root) {
    const Json processor = root["post_processor"];
    require_type(processor, "TemplateProcessing");
    const std::vector<Json> parts = processor["single"].items();
    if (parts.size() != 2 || !parts[0].find("SpecialToken") || !parts[1].find("Sequence")) {
      processor["single"].refuse("must be a start token and then the text, as in PaliGemma's; try its tokenizer.model");
    }
    const std::string start = parts[0]["SpecialToken"]["id"].string();
    for (const Json& id : processor["special_tokens"][start]["ids"].items()) start_.push_back(id_of(id));
    if (start_.size() != 1) processor["special_tokens"][start].refuse("must have one id");
  }

  std::string normalize(std::string_view text) const {
    std::string result(text);
    for (const auto& [from, to] : replacements_) result = replace_all(result, from, to);
    return result;
  }

  Tokens symbols_of(std::string_view text) const {
    Tokens symbols;
    while (!text.empty()) {
      const std::string character(text.substr(0, utf8_length(text[0])));
      text.remove_prefix(character.size());
      if (const auto found = ids_.find(character); found != ids_.end()) {
        symbols.push_back(found->second);
      } else {
        for (const char byte : character) symbols.push_back(byte_ids_[static_cast<std::uint8_t>(byte)]);
      }
    }
    return symbols;
  }

  std::unordered_map<std::string, std::int32_t> ids_;
  std::array<std::int32_t, 256> byte_ids_{};
  Merges merges_;
  std::vector<std::pair<std::string, std::string>> replacements_;
  AddedTokens added_;
  AddedTokens added_after_normalizing_;
  Tokens start_;
};

}  // namespace

std::unique_ptr<Tokenizer> parse_tokenizer_json(std::string_view bytes, const Path& file) {
  return std::make_unique<JsonTokenizer>(Json::parse(bytes, file));
}

}  // namespace sinew
