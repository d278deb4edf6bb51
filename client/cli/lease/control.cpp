#include "client/cli/lease/control.hpp"

#include <pwd.h>

#include "client/cli/pool/token_source.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"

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
  control.lease.reserves = granted.reserves();
  // A Unix socket does not break.
  if (control.lease.server.path.empty())
    control.lease.grace = std::chrono::seconds(granted.grace_seconds());
  for (const std::string& name : granted.device_names())
    control.device_names.push_back(control::shown(name));
  control.offer = {granted.has_rdma(), granted.links()};
  return control;
}

Keeper::Keeper(control::Loop& loop, Control& control, control::Callback on_end)
    : line_(*control.line), lease_(control.lease), on_end_(std::move(on_end)), pause_(loop) {
  line_.wait_for_answers();
  line_.on_trouble = [this](const Trouble& trouble) { take_trouble(trouble); };
  if (lease_.grace.count() == 0) return;
  exit_watcher_.emplace(loop, lease_.key, [this](const Key& mark) { note_end(mark); });
  control.lease.exit_watcher = exit_watcher_->name();
  line_.on_response = [this](const control::Response&) {
    is_held_ = true;
    line_.tell(ended_);
  };
  control::Notice notice;
  notice.set_stays(true);
  line_.tell(notice);
}

Keeper::~Keeper() {
  control::Notice notice;
  notice.set_leaves(true);
  if (exit_watcher_ && is_held_) line_.tell(notice);
  line_.close();
}

void Keeper::prepare_to_leave(const control::Callback& then) {
  if (is_held_ || has_ended_ || !exit_watcher_) return then();
  line_.close();
  line_.on_response = [this, then](const control::Response&) {
    is_held_ = true;
    then();
  };
  line_.on_trouble = [then](const Trouble&) { then(); };
  pause_.after(std::chrono::seconds(1), then);
  resume();
}

void Keeper::note_end(const Key& mark) {
  constexpr int kMostKept = 256;
  control::Notice notice;
  notice.add_ended(string_of(mark));
  if (is_held_) line_.tell(notice);
  if (ended_.ended_size() == kMostKept) ended_.mutable_ended()->DeleteSubrange(0, 1);
  ended_.MergeFrom(notice);
}

// A refusal of the connection, as by a server that is flooded, is not the end of the lease.
void Keeper::take_trouble(const Trouble& trouble) {
  constexpr std::chrono::milliseconds kPause{200};
  const bool is_refused =
      trouble.kind == Trouble::kRefused && !trouble.cause.starts_with(kRefusalOfConnection);
  const bool was_held = std::exchange(is_held_, false);
  if (is_refused) say(trouble.sentence(line_.address().str()));
  const bool may_be_there =
      lease_.is_durable || (exit_watcher_ && trouble.cause != errno_text(ECONNREFUSED));
  has_ended_ = is_refused || !may_be_there;
  if (has_ended_) return on_end_();
  const int pauses = trouble.kind != Trouble::kUnreachable ? 5 : was_held && exit_watcher_ ? 0 : 1;
  pause_.after(pauses * kPause, [this] { resume(); });
}

void Keeper::resume() {
  control::Request request;
  control::Resume& resume = *request.mutable_resume();
  resume.set_key(string_of(lease_.key));
  if (lease_.secret) resume.set_secret(string_of(*lease_.secret));
  resume.set_stays(exit_watcher_.has_value());
  line_.ask(request);
}

std::string own_name() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const passwd* user = getpwuid(getuid());
  return text(user != nullptr ? user->pw_name : text(getuid()), "@", host.data());
}

}  // namespace rgpu::cli
