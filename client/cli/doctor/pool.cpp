#include "client/cli/doctor/pool.hpp"

#include "client/cli/pool/discovery.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"

namespace rgpu::cli::doctor {
namespace {

using control::shown;

bool is_about_token(const Contact& contact) {
  const auto& trouble = contact.trouble;
  return trouble && (trouble->kind == Trouble::kOtherPool ||
                     (trouble->kind == Trouble::kRefused &&
                      trouble->cause.find("token") != std::string::npos));
}

std::size_t ready_gpus(const control::Status& status) {
  return std::ranges::count_if(status.devices(), [&](const control::Device& device) {
    return state_of(device, status) == "ready";
  });
}

// What a pool can do without is a warning.
void check_servers(const std::vector<Contact*>& all, Findings& findings) {
  const bool has_one = std::ranges::any_of(all, [](const Contact* contact) {
    return contact->status() != nullptr && ready_gpus(*contact->status()) != 0;
  });
  const Verdict loss = has_one ? Verdict::kWarning : Verdict::kFailure;
  for (const Contact* contact : all) {
    const control::Status* status = contact->status();
    if (is_about_token(*contact)) {
      findings.ok("server", contact->name() + " answers");
    } else if (status == nullptr) {
      const Trouble odd{Trouble::kNotRgpud, "its answer is not a status"};
      findings.add(loss, "server", contact->trouble.value_or(odd).sentence(contact->name()));
    } else if (ready_gpus(*status) == 0) {
      findings.add(loss, "server",
                   text(contact->name(), " offers no GPU, as all are drained or ",
                        "faulty. See rgpu health, and run rgpud undrain there"));
    } else {
      findings.ok("server",
                  text(contact->name(), " offers ", control::counted(ready_gpus(*status), "GPU")));
    }
  }
  for (const Contact* contact : all) {
    if (is_about_token(*contact))
      findings.add(loss, "token", contact->trouble->sentence(contact->name()));
  }
}

void check_token(const std::optional<Token>& token, Findings& findings) {
  constexpr std::int64_t kSoon = 3 * 24 * 3600;
  if (!token) return findings.ok("token", "none is needed");
  const std::string words = text("that of tenant ", shown(token->tenant), " is accepted");
  if (token->expires == 0 || token->expires > control::seconds_since_1970() + kSoon) {
    return findings.ok("token", words);
  }
  findings.warn("token", text(words, ", but expires at ", control::time_text(token->expires),
                              ". Ask the pool's administrator for another"));
}

// `loss` is the verdict on a server that has another wire.
void check_versions(const Contact& server, Verdict loss, Findings& findings) {
  if (const std::string words = server.wire_mismatch(); !words.empty())
    return findings.add(loss, "versions", text(server.name(), ": ", words));
  findings.ok("versions", text("rgpu ", kThisBuild.str(), " here; ", server.name(), " has rgpud ",
                               control::build_of_server(server.response.value()).str(),
                               " and a driver for CUDA ",
                               control::cuda_version_text(server.status()->cuda_version())));
}

}  // namespace

std::vector<Server> check_pool(control::Loop& loop, const Options& options, Findings& findings) {
  std::vector<Address> named;
  std::optional<Token> token;
  const char* step = "server";
  try {
    named = options.servers();
    step = "token";
    token = options.token();
  } catch (const std::exception& error) {
    findings.fail(step, error.what());
    return {};
  }
  Discovery discovery(loop, named, token);
  control::Request look;
  look.mutable_look();
  discovery.run(look);

  std::vector<Contact*> answered = discovery.servers();
  check_servers(answered, findings);
  std::erase_if(answered, [](const Contact* contact) { return contact->status() == nullptr; });
  if (!answered.empty()) check_token(token, findings);

  std::vector<Server> servers;
  for (const Contact* contact : answered) {
    if (contact->wire_mismatch().empty())
      servers.push_back({contact->line->address(), contact->name(), *contact->status()});
  }
  for (const Contact* contact : answered)
    check_versions(*contact, servers.empty() ? Verdict::kFailure : Verdict::kWarning, findings);
  return servers;
}

}  // namespace rgpu::cli::doctor
