#include "server/pool/health.hpp"

#include <sys/wait.h>

#include <csignal>

#include "proto/base/install_tree.hpp"
#include "proto/base/process.hpp"
#include "proto/base/settings.hpp"
#include "proto/base/system_file.hpp"
#include "proto/control/cli/words.hpp"
#include "proto/control/small_file.hpp"
#include "server/common/log.hpp"

namespace rgpu::pool {
namespace {

constexpr std::chrono::seconds kTestLimit{60};
constexpr std::string_view kFailedTest = "its self-test failed: ";

// They last until the next test, which a restart leaves out on a device that has leases.
std::filesystem::path findings_file(const Pool& pool, const Device& device) {
  return pool.folder->path() / text("run/findings-", to_hex(bytes_of(device.uuid)));
}

std::string stored_findings(const Pool& pool, const Device& device) {
  return pool.folder != nullptr ? read_text(Fd(open(findings_file(pool, device).c_str(), O_RDONLY)))
                                : "";
}

}  // namespace

// A self-test that failed is not remembered, since the next start runs it again.
Health::Health(Pool& pool, Backend& backend, bool tests)
    : pool_(pool), backend_(backend), tests_(tests) {
  for (Device& device : pool.devices) set_findings(device, stored_findings(pool, device));
  if (pool.folder == nullptr) return;
  pool.is_drained = pool.folder->record().is_drained();
  if (pool.is_drained) log::warn("this server is drained. End that with rgpud undrain");
  for (const stored::Server::Device& record : pool.folder->record().devices()) {
    const auto device = std::ranges::find(pool.devices, record.label(), &Device::label);
    if (device == pool.devices.end()) continue;
    device->is_drained = record.is_drained();
    if (record.boot_id() != boot_id()) continue;
    device->accepted_errors = record.accepted_errors();
    if (!record.fault().starts_with(kFailedTest)) device->fault = record.fault();
  }
}

// Records of devices that are not here now stay.
void Health::save() {
  pool_.changed();
  if (pool_.folder == nullptr) return;
  pool_.folder->record().set_is_drained(pool_.is_drained);
  auto& records = *pool_.folder->record().mutable_devices();
  for (const Device& device : pool_.devices) {
    const auto found = std::find_if(records.begin(), records.end(), [&](const auto& other) {
      return other.label() == device.label;
    });
    stored::Server::Device& record = found != records.end() ? *found : *records.Add();
    record.set_label(device.label);
    record.set_is_drained(device.is_drained);
    record.set_boot_id(boot_id());
    record.set_fault(device.fault);
    record.set_accepted_errors(device.accepted_errors);
  }
  try {
    pool_.folder->save_record();
  } catch (const std::runtime_error& error) {
    log::warn("drains and faults will not outlast a restart: ", error.what());
  }
}

void Health::set_fault(Device& device, const std::string& fault) {
  if (!device.fault.empty()) return;
  device.fault = fault;
  log::warn("GPU ", device.index, " is no longer offered: ", fault,
            ". Mend that or reset the GPU, and then run rgpud undrain --gpu ", device.index);
  pool_.audit.note("gpu_faulty", {{"gpu", device.label}, {"reason", fault}});
  save();
}

void Health::set_findings(Device& device, const std::string& findings) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(findings, '\n')) {
    if (!line.empty()) lines.emplace_back(line);
  }
  if (device.is_exclusive)
    lines.emplace_back(
        "it is in exclusive-process mode, so a lease takes all of it, for one process");
  if (device.is_mig() && !setting("CUDA_VISIBLE_DEVICES").starts_with("MIG-")) {
    lines.emplace_back(
        "it is a MIG instance, and the driver shows only one. To serve others, start an rgpud for "
        "each, with its MIG-UUID in CUDA_VISIBLE_DEVICES");
  }
  device.findings = findings;
  const std::string topic = text("GPU ", device.index);
  const std::string words = text(topic, ": ", control::joined(lines, "; "));
  if (lines.empty()) {
    pool_.warnings.erase(topic);
  } else if (std::exchange(pool_.warnings[topic], words) != words) {
    log::warn(words);
  }
}

void Health::take_findings(Device& device, const std::string& findings) try {
  if (findings == device.findings) return;
  set_findings(device, findings);
  if (pool_.folder != nullptr)
    control::write_small_file(findings_file(pool_, device), findings, control::Writing::kFast);
} catch (const std::runtime_error& error) {
  log::warn("what the self-test found will not outlast a restart: ", error.what());
}

void Health::judge_readings() {
  for (Device& device : pool_.devices) {
    const Reading& reading = device.reading;
    if (reading.fatal_xid != 0) set_fault(device, text("it reported Xid ", reading.fatal_xid));
    if (reading.is_lost != 0) set_fault(device, "the driver has lost it");
    if (reading.uncorrected_errors > device.accepted_errors) {
      set_fault(device, text("it has had ", control::counted(reading.uncorrected_errors,
                                                             "uncorrectable ECC error")));
    }
    device.accepted_errors = std::min(device.accepted_errors, reading.uncorrected_errors);
  }
}

// A process that hangs in the driver may never end, so the time limit does not wait for it.
void Health::start_test(Device& device, control::Callback then) {
  struct Test {
    Fd output;
    control::Timer limit;
    control::Callback then;
  };
  const std::shared_ptr<Test> test(
      new Test{Fd::out_of_the_way(memfd_create("rgpu-self-test", MFD_CLOEXEC)),
               control::Timer(pool_.loop), std::move(then)});
  auto finish = [this, &device](Test& ended, const std::string& failure) {
    if (!ended.then) return;
    if (!failure.empty()) set_fault(device, text(kFailedTest, failure));
    std::exchange(ended.then, nullptr)();
  };
  const pid_t child = backend_.start_self_test(
      device, test_user(), test->output, [this, test, finish, &device](int status) {
        lseek(test->output.get(), 0, SEEK_SET);
        const std::string cause = read_text(test->output);
        const bool has_no_verdict = WIFEXITED(status) && WEXITSTATUS(status) == kExitNoVerdict;
        if (has_no_verdict)
          log::info("GPU ", device.index, " is offered without a self-test: ", cause);
        if (status == 0) take_findings(device, cause);
        finish(*test, status == 0 || has_no_verdict ? ""
                      : cause.empty()               ? "its process " + describe_exit(status)
                                                    : cause);
      });
  test->limit.after(kTestLimit, [&running = *test, finish, child] {
    kill(child, SIGKILL);
    finish(running, text("it took more than ", kTestLimit.count(), " s"));
  });
}

void Health::test(const std::vector<std::uint32_t>& devices, control::Callback then) {
  if (!tests_ || devices.empty()) return pool_.loop.post(std::move(then));
  const auto left = std::make_shared<std::size_t>(devices.size());
  for (const std::uint32_t index : devices) {
    start_test(pool_.devices[index], [left, then] {
      if (--*left == 0) then();
    });
  }
}

Device& Health::device_called(const std::string& name) {
  for (Device& device : pool_.devices) {
    if (name == text(device.index) || name == device.label) return device;
  }
  throw std::invalid_argument(text("this server has no GPU '", name, "'. Give an index from 0 to ",
                                   pool_.devices.size() - 1, ", or a UUID"));
}

void Health::drain(const std::string& subject) {
  (subject.empty() ? pool_.is_drained : device_called(subject).is_drained) = true;
  log::info(subject.empty() ? "this server" : "GPU " + subject, " is drained");
  pool_.audit.note("drained", {{"gpu", subject}});
  save();
}

void Health::undrain(const std::string& subject, control::Callback then) {
  auto finish = [this, subject, then = std::move(then)](bool& is_drained) {
    is_drained = false;
    log::info(subject.empty() ? "this server" : "GPU " + subject, " is no longer drained");
    pool_.audit.note("undrained", {{"gpu", subject}});
    save();
    then();
  };
  if (subject.empty()) return finish(pool_.is_drained);
  Device& device = device_called(subject);
  device.is_drained = true;  // while it is tested
  device.fault.clear();
  device.accepted_errors = device.reading.uncorrected_errors;
  test({device.index}, [finish, &device] { finish(device.is_drained); });
}

}  // namespace rgpu::pool
