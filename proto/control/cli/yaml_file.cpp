#include "proto/control/cli/yaml_file.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "proto/base/text.hpp"

namespace rgpu::control {
namespace {

// Aliases can make a small file into a huge tree, or an endless one.
constexpr int kMaxNodes = 100000;
constexpr int kMaxDepth = 32;

class Converter {
 public:
  explicit Converter(const std::string& path) : path_(path) {}

  std::string where(const YAML::Mark& mark) const {
    return text(path_, ", line ", std::max(mark.line, 0) + 1);
  }

  YamlNode convert(const YAML::Node& from, int depth) {
    YamlNode node;
    node.where = where(from.Mark());
    if (++nodes_ > kMaxNodes || depth > kMaxDepth)
      throw node.mistake("it is nested too deeply. Use fewer aliases");
    if (from.IsScalar()) {
      node.kind = YamlNode::kWords;
      node.words = from.Scalar();
    } else if (from.IsSequence()) {
      node.kind = YamlNode::kList;
      for (const YAML::Node& item : from) node.items.push_back(convert(item, depth + 1));
    } else if (from.IsMap()) {
      node.kind = YamlNode::kMap;
      for (const auto& entry : from) add_entry(node, entry.first, entry.second, depth);
    }
    return node;
  }

 private:
  void add_entry(YamlNode& map, const YAML::Node& key, const YAML::Node& value, int depth) {
    YamlNode item = convert(value, depth + 1);
    item.where = where(key.Mark());
    item.key = key.Scalar();
    if (map.find(item.key) != nullptr)
      throw item.mistake(text("'", item.key, "' is there twice. Keep one"));
    map.items.push_back(std::move(item));
  }

  const std::string& path_;
  int nodes_ = 0;
};

// yaml-cpp takes some such lines for the rest of the line before.
void refuse_tabs(const std::string& path, const std::string& content) {
  for (int number = 0; const std::string_view line : split(content, '\n')) {
    ++number;
    const std::size_t first = line.find_first_not_of(" \t");
    if (first != line.npos && line[first] != '#' && line.find('\t') < first) {
      throw std::invalid_argument(
          text(path, ", line ", number, ": it is indented with a tab. YAML needs spaces"));
    }
  }
}

// At a comma outside any list, yaml-cpp finds one empty document after another, without end.
class Progress final : public YAML::EventHandler {
  using Mark = YAML::Mark;
  using Anchor = YAML::anchor_t;
  using Style = YAML::EmitterStyle::value;

  void OnDocumentStart(const Mark& mark) override {
    if (std::exchange(last_start_, mark.pos) == mark.pos)
      throw YAML::ParserException(mark, "a stray sign");
  }
  void OnDocumentEnd() override {}
  void OnNull(const Mark&, Anchor) override {}
  void OnAlias(const Mark&, Anchor) override {}
  void OnScalar(const Mark&, const std::string&, Anchor, const std::string&) override {}
  void OnSequenceStart(const Mark&, const std::string&, Anchor, Style) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const Mark&, const std::string&, Anchor, Style) override {}
  void OnMapEnd() override {}

  int last_start_ = -2;
};

void refuse_endless_documents(const std::string& content) {
  std::istringstream stream(content);
  YAML::Parser parser(stream);
  for (Progress progress; parser.HandleNextDocument(progress);) continue;
}

}  // namespace

YamlNode YamlNode::parse(const std::string& path, const std::string& content) {
  refuse_tabs(path, content);
  Converter converter(path);
  try {
    refuse_endless_documents(content);
    std::vector<YamlNode> documents;
    for (const YAML::Node& document : YAML::LoadAll(content)) {
      if (!document.IsNull()) documents.push_back(converter.convert(document, 0));
    }
    if (documents.size() > 1)
      throw documents[1].mistake("a second document starts here. Make them one");
    return documents.empty() ? converter.convert({}, 0) : std::move(documents.front());
  } catch (const YAML::Exception& error) {
    throw std::invalid_argument(text(converter.where(error.mark), ": it is not YAML (", error.msg,
                                     "). Check the indentation, quotes and brackets"));
  }
}

std::invalid_argument YamlNode::mistake(const std::string& cause) const {
  return std::invalid_argument(text(where, ": ", cause));
}

const YamlNode* YamlNode::find(std::string_view name) const {
  const auto found = std::ranges::find(items, name, &YamlNode::key);
  return kind == kMap && found != items.end() ? &*found : nullptr;
}

}  // namespace rgpu::control
