// Which devices are offered: those that are neither drained nor faulty.
#pragma once

#include "server/pool/workers/backend.hpp"

namespace rgpu::pool {

class Health {
 public:
  // Reads what the state folder has.
  Health(Pool& pool, Backend& backend, bool tests);

  // The user that a self-test takes, as a tenant's workers do; 0 for rgpud's own.
  std::function<std::uint32_t()> test_user = [] { return 0; };

  // Tests these devices, if tests are on, and calls back from the loop.
  void test(const std::vector<std::uint32_t>& devices, control::Callback then);

  // After the watcher has brought new ones.
  void judge_readings();

  // `subject` is a device's index or UUID, or empty for the server. Throws std::invalid_argument.
  void drain(const std::string& subject);

  // The same. A device's fault is forgotten, and it is tested again.
  void undrain(const std::string& subject, control::Callback then);

 private:
  Device& device_called(const std::string& name);
  void start_test(Device& device, control::Callback then);
  void set_fault(Device& device, const std::string& fault);
  void set_findings(Device& device, const std::string& findings);
  void take_findings(Device& device, const std::string& findings);
  void save();

  Pool& pool_;
  Backend& backend_;
  bool tests_;
};

}  // namespace rgpu::pool
