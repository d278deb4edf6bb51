#include "client/cli/control.hpp"

#include <pwd.h>

#include "client/cli/servers.hpp"
#include "proto/control/status_views.hpp"
#include "proto/say.hpp"
#include "proto/text.hpp"

namespace rgpu::cli {

Control Control::from(std::unique_ptr<Line> line, const control::Lease& granted) {
  Control control;
  line->on_response = nullptr;
  line->on_trouble = nullptr;
  control.lease.server = line->address();
  control.line = std::move(line);
  control.id = control::shown(granted.id());
  control.lease.key = value_in<Key>(granted.key());
  control.lease.driver_version = granted.driver_version();
  if (granted.secret().size() == sizeof(Secret))
    control.lease.secret = value_in<Secret>(granted.secret());
  if (granted.encrypted()) control.lease.tls_module = tls_module_path();
  control.lease.is_durable = granted.is_durable();
  for (const std::string& name : granted.device_names())
    control.device_names.push_back(control::shown(name));
  const control::Links& links = granted.links();
  control.offer = {
      granted.has_links(), links.boot_id(), {links.sockets().begin(), links.sockets().end()}};
  return control;
}

Keeper::Keeper(control::Loop& loop, Control& control, control::Callback on_end)
    : line_(*control.line), pause_(loop) {
  constexpr std::chrono::milliseconds kPause{200};
  line_.wait_for_answers();
  control::Request resume;
  resume.mutable_resume()->set_key(string_of(control.lease.key));
  if (control.lease.secret) resume.mutable_resume()->set_secret(string_of(*control.lease.secret));
  line_.on_trouble = [this, resume, kPause, is_durable = control.lease.is_durable,
                      on_end = std::move(on_end)](const Trouble& trouble) {
    // A refusal of the connection, as by a server that is flooded, is not the end of the lease.
    const bool has_ended =
        trouble.kind == Trouble::kRefused && !trouble.cause.starts_with(kRefusalOfConnection);
    if (has_ended) say(trouble.sentence(line_.address().str()));
    if (has_ended || !is_durable) return on_end();
    pause_.after(trouble.kind == Trouble::kUnreachable ? kPause : 5 * kPause,
                 [this, resume] { line_.ask(resume); });
  };
}

std::string own_name() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const passwd* user = getpwuid(getuid());
  return text(user != nullptr ? user->pw_name : text(getuid()), "@", host.data());
}

}  // namespace rgpu::cli
