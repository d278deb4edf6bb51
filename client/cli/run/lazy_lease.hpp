// The lease of `rgpu run --lazy`, which is taken when a process of the command first asks for it.
// What they say is in client/connection/lease.hpp.
#pragma once

#include "client/cli/lease/placement.hpp"
#include "proto/control/acceptor.hpp"

namespace rgpu::cli {

// All but its constructor runs on the loop's thread.
class LazyLease {
 public:
  // `prepare` makes a lease ready for use, and may throw.
  LazyLease(control::Loop& loop, const Options& options,
            std::function<std::vector<Address>()> servers, std::function<void(Control&)> prepare);

  // For the command's environment.
  client::Lease promise() const;

  // Fails the calls that wait. The next one asks again.
  void interrupt();

  // Null until a lease has been taken.
  Keeper* keeper() { return keeper_ ? &*keeper_ : nullptr; }

 private:
  struct Asker {
    Asker(control::Loop& loop, Fd accepted)
        : socket(std::move(accepted)), watch(loop, socket.get()) {}

    Fd socket;
    control::Watch watch;
    bool has_key = false;
  };

  void admit(Fd socket);
  void hear(std::list<Asker>::iterator asker);
  void start_placement();
  void take(Control control);
  void tell(client::PromiseWord word, const std::string& words);

  control::Loop& loop_;
  const Options& options_;
  std::function<std::vector<Address>()> servers_;
  std::function<void(Control&)> prepare_;
  Key key_;
  std::string name_;
  control::Acceptor acceptor_;
  std::list<Asker> askers_;
  std::unique_ptr<Placement> placement_;
  std::optional<Control> control_;
  std::optional<Keeper> keeper_;
  bool has_lease_ = false;
};

}  // namespace rgpu::cli
