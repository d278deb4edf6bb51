#include "client/cli/pool/servers.hpp"

#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "proto/base/settings.hpp"
#include "proto/control/cli/words.hpp"
#include "proto/control/cli/yaml_file.hpp"
#include "proto/control/small_file.hpp"

namespace rgpu::cli {
namespace {

namespace fs = std::filesystem;
using control::YamlNode;

std::string words_of_address(const YamlNode& node) {
  if (node.kind == YamlNode::kWords) return std::string(trimmed(node.words));
  throw node.mistake("an address is expected here. Write HOST:PORT, with no space after the colon");
}

void add_addresses(const YamlNode& node, std::vector<Address>& servers) {
  if (node.kind == YamlNode::kNothing) return;
  for (const YamlNode& item :
       node.kind == YamlNode::kList ? std::span(node.items) : std::span(&node, 1)) {
    const std::string words = words_of_address(item);
    try {
      servers.push_back(control::parse_server(words));
    } catch (const std::invalid_argument& error) {
      throw item.mistake(error.what());
    }
  }
}

void add_server(const YamlNode& item, std::vector<Address>& servers) {
  if (item.kind == YamlNode::kWords) return add_addresses(item, servers);
  const std::size_t before = servers.size();
  // Bitfusion's `reachable` is the address that it last reached, or else only says that it did.
  const YamlNode* reachable = item.find("reachable");
  if (reachable != nullptr && !control::truth_in(reachable->words))
    add_addresses(*reachable, servers);
  if (const YamlNode* addresses = item.find("addresses")) add_addresses(*addresses, servers);
  if (servers.size() == before)
    throw item.mistake(
        "this server has no addresses. Give it 'addresses:' and a list of HOST:PORT");
}

// To YAML a bracket starts a list, but people write [fd00::1]:56001 without quotes.
std::string quote_bracketed_addresses(std::string content) {
  for (std::size_t open = 0; (open = content.find('[', open)) != std::string::npos; ++open) {
    const std::size_t close = std::min(content.find(']', open), content.size());
    const std::string inside =
        content.substr(open + 1, std::min<std::size_t>(close - open - 1, 80));
    in6_addr address{};
    if (open == 0 || close == content.size() ||
        std::string_view(" ,[").find(content[open - 1]) == std::string::npos ||
        inet_pton(AF_INET6, inside.substr(0, inside.find('%')).c_str(), &address) != 1) {
      continue;
    }
    content.insert(std::min(content.find_first_of(" \t\r\n,]}", close + 1), content.size()), "'");
    content.insert(open++, "'");
  }
  return content;
}

fs::path users_file() {
  const fs::path base = setting("XDG_CONFIG_HOME");
  const fs::path home = setting("HOME");
  std::error_code absent;
  if (base.is_absolute() && fs::exists(base / "rgpu/servers.conf", absent))
    return base / "rgpu/servers.conf";
  return home.is_absolute() ? home / ".config/rgpu/servers.conf" : fs::path();
}

}  // namespace

std::vector<Address> read_server_file(const std::string& path) {
  const YamlNode file =
      YamlNode::parse(path, quote_bracketed_addresses(control::read_text_file(path)));
  const YamlNode* list = file.find("servers");
  if (list == nullptr || list->kind != YamlNode::kList || list->items.empty()) {
    throw(list != nullptr ? *list : file)
        .mistake(
            "it has no list of servers. Write 'servers:', and under it '- addresses: [HOST:PORT]' "
            "for each");
  }
  std::vector<Address> servers;
  for (const YamlNode& item : list->items) add_server(item, servers);
  return servers;
}

std::vector<Address> usual_servers() {
  constexpr const char* kVariable = "RGPU_SERVERS";
  if (!setting(kVariable).empty()) return control::parse_server_list(setting(kVariable), kVariable);
  for (const fs::path& path : {users_file(), fs::path("/etc/rgpu/servers.conf")}) {
    if (access(path.c_str(), F_OK) == 0) return read_server_file(path);
  }
  return {};
}

}  // namespace rgpu::cli
