#include "shim/tensorrt/plugins.hpp"

#include <dlfcn.h>
#include <link.h>

#include <climits>

#include "proto/base/elf.hpp"
#include "proto/base/text.hpp"
#include "shim/tensorrt/files.hpp"
#include "shim/tensorrt/method_call.hpp"

namespace rgpu::shim::tensorrt {
namespace {

using trt::LibraryState;
using trt::LibraryUse;
using trt::Refusal;

struct Offered {
  LibraryState state;
  std::string words;
};

Offered offer_library(Exchange& exchange, const std::string& path, LibraryUse use,
                      HandleId blob = 0) {
  Message question(exchange.state());
  Message room(exchange.state());
  question.put(trt::Ask::kLibrary);
  question.put(use);
  question.put(blob);
  question.append(bytes_at(path.data(), path.size()));
  Reader in = exchange.ask(question.bytes(), {After::kAll}, room);
  return {in.get<LibraryState>(), std::string(as_text(in.rest()))};
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

// Empty if the address is in no library.
std::string library_at(const void* address) {
  Dl_info ignored{};
  link_map* found = nullptr;
  return dladdr1(address, &ignored, reinterpret_cast<void**>(&found), RTLD_DL_LINKMAP) != 0
             ? found->l_name
             : "";
}

std::string path_when_opened(const std::string& name, int flags) {
  link_map* found = nullptr;
  void* library = dlopen(name.c_str(), RTLD_LAZY | flags);
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&found)) != 0) {
    return "";
  }
  return found->l_name;
}

// The file that the loader takes for a bare name. Empty if there is none, or if it is one of
// rgpu's, which would be of no use on the server.
std::string locate_library(Exchange& exchange, const std::string& name, const std::string& beside) {
  if (name.find('/') != std::string::npos) return name;
  const Unlocked unlocked(exchange.call().lock());
  std::string path = path_when_opened(name, RTLD_NOLOAD);
  if (path.empty() && !beside.empty() && File(beside + name).is_open()) path = beside + name;
  if (path.empty()) path = path_when_opened(name, 0);
  const std::string shim = folder_of(library_at(reinterpret_cast<void*>(&library_at)));
  return path.starts_with(folder_of(shim.substr(0, shim.size() - 1))) ? "" : path;
}

void send_library(Exchange& exchange, const std::string& name, LibraryUse use,
                  const std::string& beside, std::set<std::string>& tried) {
  Offered offered = offer_library(exchange, name, use);
  if (offered.state == LibraryState::kReady) return;
  const std::string path = locate_library(exchange, name, beside);
  const File file(path);
  const std::string_view contents = as_text(file.bytes());
  if (offered.state == LibraryState::kMissing) {
    if (!has_elf_magic(contents)) {
      throw Refusal(text("the program has no library ", name, " to send, and ", offered.words));
    }
    offered = offer_library(exchange, name, use, exchange.stage_blob(file.bytes()));
  }
  while (offered.state != LibraryState::kReady) {
    // A server must not make the program send whatever file it names.
    const std::string& needed = offered.words;
    if (needed.find('/') != std::string::npos || contents.find(needed) == std::string_view::npos ||
        !tried.insert(needed).second) {
      throw Refusal(text("the server cannot load ", name, ", which needs ", needed,
                         ". Install that where the server's loader finds it"));
    }
    send_library(exchange, needed, LibraryUse::kLoaded, folder_of(path), tried);
    offered = offer_library(exchange, name, use);
  }
}

bool server_has_creator(Exchange& exchange, const CreatorKey& key) {
  Message question(exchange.state());
  Message room(exchange.state());
  question.put(trt::Ask::kCreator);
  for (const std::string& part : key) question.put_sized(bytes_at(part.data(), part.size()));
  return exchange.ask(question.bytes(), {After::kAll}, room).get<std::uint8_t>() != 0;
}

void* servers_creator(Exchange& exchange, Proxy& registry, const CreatorKey& key) {
  const trt::Method* method = registry.type->find("getCreator");
  if (method == nullptr) throw Refusal("this release's table lacks IPluginRegistry::getCreator");
  trt::Frame frame;
  for (std::size_t index = 0; index < key.size(); ++index) {
    frame.set(method->parameters.at(index).place, key[index].c_str());
  }
  call_method(exchange, registry, described.load()->interface.plan(*method), frame);
  return reinterpret_cast<void*>(frame.integer_results[0]);
}

}  // namespace

std::string bring_library(Exchange& exchange, const std::string& path, LibraryUse use) {
  std::array<char, PATH_MAX> here{};
  const bool is_relative = path.find('/') != std::string::npos && path[0] != '/' &&
                           getcwd(here.data(), here.size()) != nullptr;
  std::string whole = is_relative ? text(here.data(), "/", path) : path;
  std::set<std::string> tried;
  send_library(exchange, whole, use, "", tried);
  return whole;
}

bool exchange_creator(Exchange& exchange, Proxy& registry, const trt::Plan& plan,
                      trt::Frame& frame) {
  State& state = exchange.state();
  const trt::Value& given = plan.parameters.at(0);
  void* creator = frame.get<void*>(given.place);
  if (creator == nullptr || state.at(creator) != nullptr) return false;
  if (plan.parameters.size() == 1) {
    if (const auto known = state.creators.extract(creator)) {
      frame.set(given.place, servers_creator(exchange, registry, known.mapped()));
    }
    return false;
  }

  CreatorKey key;
  std::string library;
  {
    constexpr std::int32_t kCpp = 0;
    const Unlocked unlocked(exchange.call().lock());
    const trt::Class& type = described.load()->interface.class_of(creator, *given.type);
    if (trt::call_by_name<std::int32_t>(type, creator, "getAPILanguage") != kCpp) return false;
    const auto ask = [&](const char* method) {
      return trt::call_by_name<const char*>(type, creator, method).value_or(nullptr);
    };
    const std::array parts{ask("getPluginName"), ask("getPluginVersion"),
                           frame.get<const char*>(plan.parameters[1].place)};
    if (std::ranges::count(parts, nullptr) != 0) return false;
    std::ranges::copy(parts, key.begin());
    library = library_at(creator);
    if (library.empty()) library = library_at(*static_cast<void**>(creator));
  }
  if (!server_has_creator(exchange, key)) {
    if (library.empty()) return false;
    try {
      bring_library(exchange, library, LibraryUse::kLoaded);
    } catch (const Refusal& refusal) {
      throw Refusal(text("for the plugin ", key[0], ", ", refusal.what()));
    }
    if (!server_has_creator(exchange, key)) {
      throw Refusal(text(library, " runs on the server, where loading it does not register ",
                         key[0], ". Register that with REGISTER_TENSORRT_PLUGIN, or export ",
                         "getCreators and give the library to loadLibrary"));
    }
  }
  state.creators[creator] = key;
  frame.integer_results[0] = 1;
  return true;
}

}  // namespace rgpu::shim::tensorrt
