#include "client/cli/lease/kept_leases.hpp"

#include "client/cli/lease/placement.hpp"
#include "client/cli/pool/servers.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"
#include "proto/control/small_file.hpp"

namespace rgpu::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kNoteHeading = "rgpu lease 1";

// Empty if the user has no home.
fs::path note_of(const std::string& id) {
  if (notes_folder().empty() || (!id.empty() && !from_hex(id))) return {};
  return notes_folder() / "leases" / id;
}

std::string tenant_of(const Options& options) {
  const auto token = options.token();
  return token ? token->tenant : "";
}

void write_note(const Control& control, const std::string& tenant) try {
  const fs::path path = note_of(control.id);
  if (path.empty()) return;
  fs::create_directories(path.parent_path());
  control::write_small_file(
      path, text(kNoteHeading, "\n", control.lease.server.str(), "\n", tenant, "\n"),
      control::Writing::kFast);
} catch (const std::runtime_error&) {
  // The servers are then asked.
}

std::map<std::string, Address> read_notes(const std::string& tenant) {
  std::map<std::string, Address> notes;
  std::error_code none;
  for (const auto& entry : fs::directory_iterator(note_of(""), none)) try {
      const std::string content = control::read_small_file(entry.path());
      const auto lines = split(content, '\n');
      if (lines.at(0) == kNoteHeading && lines.at(2) == tenant)
        notes[entry.path().filename()] = Address::parse(lines.at(1));
    } catch (const std::logic_error&) {
      // It is damaged, or not a note of format 1.
    }
  return notes;
}

struct Found {
  std::string id;
  Contact* contact;
  bool serves_others = false;  // another user or host took it, and programs run on it
};

class Search {
 public:
  Search(control::Loop& loop, const Options& options)
      : options_(options),
        notes_(read_notes(tenant_of(options))),
        discovery_(loop, places(), options.token()) {
    control::Request look;
    look.mutable_look();
    discovery_.run(look);
  }

  std::pair<std::string, std::unique_ptr<Line>> only_lease() {
    const std::vector<Found> found = candidates();
    if (found.size() > 1) {
      std::vector<std::string> ids(found.size());
      std::ranges::transform(found, ids.begin(), &Found::id);
      throw std::invalid_argument(text("you hold ", ids.size(), " leases: ",
                                       control::joined(ids, ", "), ". Name one with --lease ID"));
    }
    if (found.empty()) throw std::runtime_error(nothing_found());
    if (options_.action == Action::kRelease && found.front().serves_others) {
      throw std::runtime_error(text("you hold no lease, and programs are running on the one that ",
                                    "another user or host of your tenant took. To end them, give ",
                                    "--lease ", found.front().id));
    }
    Contact& contact = *found.front().contact;
    if (contact.trouble) throw std::runtime_error(contact.trouble->sentence(contact.name()));
    return {found.front().id, std::move(contact.line)};
  }

 private:
  std::vector<Address> places() const {
    if (options_.names_servers() || notes_.empty()) return options_.servers();
    if (notes_.contains(options_.lease)) return {notes_.at(options_.lease)};
    std::vector<Address> servers = usual_servers();
    for (const auto& [id, server] : notes_) servers.push_back(server);
    return servers;
  }

  // With a token, one that a colleague or another host took will do if there is no other.
  std::vector<Found> candidates() {
    std::vector<Found> own;
    std::vector<Found> tenants;
    for (Contact* contact : discovery_.servers()) {
      if (contact->status() == nullptr) continue;
      for (const control::LeaseStatus& lease : contact->status()->leases()) {
        const std::string id = control::shown(lease.id());
        if (options_.lease.empty() ? !lease.is_kept() : id != options_.lease) continue;
        const bool is_own =
            !options_.lease.empty() || notes_.contains(id) || lease.owner() == own_name();
        (is_own ? own : tenants).push_back({id, contact, !is_own && lease.workers() != 0});
      }
    }
    weigh_notes(own);
    return own.empty() && !tenant_of(options_).empty() ? tenants : own;
  }

  // One whose server is away may still be there. One that its server does not list has ended.
  void weigh_notes(std::vector<Found>& own) {
    for (const auto& note : notes_) {
      const std::string& id = note.first;
      const auto contact = std::ranges::find_if(discovery_.contacts, [&](const Contact& asked) {
        return asked.line && asked.line->address().str() == note.second.str();
      });
      if (contact == discovery_.contacts.end() || std::ranges::count(own, id, &Found::id) != 0 ||
          (!options_.lease.empty() && id != options_.lease)) {
        continue;
      }
      if (contact->status() != nullptr) unlink(note_of(id).c_str());
      if (contact->trouble && own.empty()) own.push_back({id, &*contact});
    }
  }

  std::string nothing_found() {
    const std::vector<Contact*> servers = discovery_.servers();
    if (const Contact& only = *servers.front(); servers.size() == 1 && only.trouble)
      return only.trouble->sentence(only.name());
    std::string words = options_.lease.empty() ? "you hold no lease"
                                               : text("you hold no lease '", options_.lease, "'");
    words += ". It may have been idle for too long; take one with rgpu request";
    for (const Contact* contact : servers) {
      if (contact->trouble)
        words += text("\n  ", contact->name(), " was not searched: ", contact->trouble->cause);
    }
    return words;
  }

  const Options& options_;
  std::map<std::string, Address> notes_;
  Discovery discovery_;
};

}  // namespace

void request_lease(control::Loop& loop, const Options& options) {
  const Control control = Placement::take_lease(loop, options, options.servers());
  control::Request keep;
  keep.mutable_keep()->set_idle_seconds(options.idle_timeout.count());
  control.line->call(keep);
  write_note(control, tenant_of(options));
  control::print(control.id + "\n");
}

Control join_lease(control::Loop& loop, const Options& options) {
  auto [id, line] = Search(loop, options).only_lease();
  control::Request join;
  join.mutable_join()->set_id(id);
  *join.mutable_join()->mutable_consent() = options.consent;
  join.mutable_join()->set_client_release(RGPU_RELEASE);
  join.mutable_join()->set_client_wire(kThisBuild.wire);
  const control::Response response = line->call(join);
  if (const std::string words = control::wire_mismatch(response); !words.empty())
    throw std::runtime_error(text(line->address().str(), ": ", words));
  return Control::from(std::move(line), response.lease());
}

void release_lease(control::Loop& loop, const Options& options) {
  const auto [id, line] = Search(loop, options).only_lease();
  control::Request release;
  release.mutable_release()->set_id(id);
  line->call(release);
  unlink(note_of(id).c_str());
}

}  // namespace rgpu::cli
