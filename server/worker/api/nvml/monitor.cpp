#include "server/worker/api/nvml/monitor.hpp"

#include <fstream>
#include <optional>

#include "generated/nvml_queries.hpp"
#include "proto/base/number.hpp"
#include "proto/trust/tls_stream.hpp"
#include "server/common/log.hpp"
#include "server/worker/api/nvml/library.hpp"
#include "server/worker/config.hpp"
#include "server/worker/share/share.hpp"

namespace rgpu::worker {
namespace {

using monitor::Parameter;
using nvml::Result;

// Far more than any line of the table writes, so that a newer NVML cannot overrun it.
using Scratch = std::array<std::uint64_t, 512>;
constexpr unsigned kTextCapacity = 96;

// A worker's last two arguments are its lease and its client's pid.
std::optional<std::uint32_t> client_of(std::uint32_t worker, const std::string& lease) {
  std::ifstream command(text("/proc/", worker, "/cmdline"));
  std::vector<std::string> words;
  for (std::string word; std::getline(command, word, '\0');) words.push_back(word);
  if (words.size() < 2 || words[words.size() - 2] != lease) return std::nullopt;
  return leading_number<std::uint32_t>(words.back()).value_or(0);
}

// With a share, the device's memory is that share.
void show_share(std::string_view query, const WorkerConfig::Device& device, Scratch& answer) {
  const bool is_first = query == "nvmlDeviceGetMemoryInfo";
  if (device.share == 0 || (!is_first && query != "nvmlDeviceGetMemoryInfo_v2")) return;
  const std::uint64_t free = std::min(room_in(firm_account(device.index)), device.share);
  const std::uint64_t used = device.share - free;
  answer = is_first ? Scratch{device.share, free, used}
                    : Scratch{answer[0], device.share, 0, free, used};
}

class Monitor {
 public:
  Monitor(std::string driver_path, std::string lease)
      : driver_path_(std::move(driver_path)), lease_(std::move(lease)) {}

  // Throws ProtocolError.
  Result answer(Reader question, Buffer& outputs) {
    const auto number = question.get<std::uint16_t>();
    if (number == monitor::kOpen) return open(outputs);
    if (!library_) return nvml::kUninitialized;
    if (number == monitor::kProcesses) return list_processes(question, outputs);
    if (number == monitor::kProcessSamples) return list_samples(question, outputs);
    for (const monitor::Query* query : monitor::kQueries) {
      if (query->number == number) return run(*query, question, outputs);
    }
    return nvml::kNotSupported;
  }

 private:
  Result open(Buffer& outputs) {
    try {
      if (!library_) library_.emplace(driver_path_);
    } catch (const std::runtime_error& error) {
      log::warn("NVML cannot start: ", error.what());
      outputs.append(bytes_at(error.what(), std::strlen(error.what())));
      return nvml::kDriverNotLoaded;
    }
    outputs.put(static_cast<std::uint32_t>(library_->devices().size()));
    return nvml::kSuccess;
  }

  void* take_device(Reader& question) const {
    const auto index = question.get<std::uint32_t>();
    if (index >= library_->devices().size()) throw ProtocolError(text("no device ", index));
    return library_->devices()[index];
  }

  static std::size_t take_versioned(Reader& question, const Parameter& parameter, Scratch& into) {
    const Bytes sent = question.take_sized();
    if (sent.size() > parameter.size ||
        nvml::size_in(Reader(sent).get<std::uint32_t>()) != sent.size()) {
      throw ProtocolError("a struct is not of the size that its version gives");
    }
    std::memcpy(into.data(), sent.data(), sent.size());
    return sent.size();
  }

  // Every parameter is a word in a register, and a function ignores the words after its own.
  Result run(const monitor::Query& query, Reader& question, Buffer& outputs) const {
    std::vector<Scratch> scratch(monitor::kMaxParameters);
    std::array<std::size_t, monitor::kMaxParameters> sizes{};
    std::array<std::uintptr_t, 2 * monitor::kMaxParameters> words{};
    auto* word = words.begin();
    for (std::size_t i = 0; i < query.parameters.size(); ++i) {
      const Parameter& parameter = query.parameters[i];
      if (parameter.kind == Parameter::kIn) {
        *word++ = question.get<std::uint32_t>();
      } else if (parameter.kind == Parameter::kDevice) {
        *word++ = reinterpret_cast<std::uintptr_t>(take_device(question));
      } else {
        *word++ = reinterpret_cast<std::uintptr_t>(scratch[i].data());
        if (parameter.kind == Parameter::kText) *word++ = kTextCapacity;
        sizes[i] = parameter.kind == Parameter::kVersioned
                       ? take_versioned(question, parameter, scratch[i])
                       : parameter.size;
      }
    }
    const Result result =
        library_->call(query.name, words[0], words[1], words[2], words[3], words[4], words[5]);
    const std::size_t device =
        std::ranges::find(library_->devices(), reinterpret_cast<void*>(words[0])) -
        library_->devices().begin();
    if (result == nvml::kSuccess && device < config().device_count)
      show_share(query.name, config().devices[device], scratch[1]);
    for (std::size_t i = 0; result == nvml::kSuccess && i < sizes.size(); ++i) {
      const auto* letters = reinterpret_cast<const char*>(scratch[i].data());
      if (query.parameters[i].kind == Parameter::kText) {
        outputs.put_sized(bytes_at(letters, strnlen(letters, kTextCapacity)));
      } else {
        outputs.append(bytes_at(letters, sizes[i]));
      }
    }
    return result;
  }

  // Keeps the items of this lease's workers, each under its client's pid.
  template <class Item, class Fill>
  Result give_own(Buffer& outputs, Fill fill) const {
    std::vector<Item> items(kMaxBody / 2 / sizeof(Item));
    auto count = static_cast<unsigned>(items.size());
    if (const Result result = fill(&count, items.data())) return result;
    items.resize(std::min<std::size_t>(count, items.size()));
    for (Item& item : items) {
      if (const auto client = client_of(item.pid, lease_)) {
        item.pid = *client;
        outputs.put(item);
      }
    }
    return nvml::kSuccess;
  }

  Result list_processes(Reader& question, Buffer& outputs) const {
    static constexpr std::array kFunctions{"nvmlDeviceGetComputeRunningProcesses_v3",
                                           "nvmlDeviceGetGraphicsRunningProcesses_v3",
                                           "nvmlDeviceGetMPSComputeRunningProcesses_v3"};
    void* device = take_device(question);
    const auto kind = question.get<std::uint32_t>();
    if (kind >= kFunctions.size()) return nvml::kNotSupported;
    return give_own<nvml::Process>(outputs, [&](unsigned* count, nvml::Process* list) {
      return library_->call(kFunctions[kind], device, count, list);
    });
  }

  Result list_samples(Reader& question, Buffer& outputs) const {
    void* device = take_device(question);
    const auto since = question.get<std::uint64_t>();
    return give_own<nvml::ProcessSample>(outputs, [&](unsigned* count, nvml::ProcessSample* list) {
      return library_->call("nvmlDeviceGetProcessUtilization", device, list, count, since);
    });
  }

  std::string driver_path_;
  std::string lease_;
  std::optional<NvmlLibrary> library_;
};

}  // namespace

void serve_monitor(Fd socket, const std::string& driver_path, const std::string& lease) try {
  const auto channel =
      tls::channel_on(std::move(socket), tls::Role::kLinkServer, tls_key(kLinkDescriptor));
  Monitor monitor(driver_path, lease);
  try {
    for (Buffer question;;) {
      if (channel->receive(question).type != FrameType::kCommands) {
        throw ProtocolError("a monitor takes only questions");
      }
      Buffer outputs;
      Buffer reply;
      reply.put(monitor.answer(Reader(question.bytes()), outputs));
      reply.append(outputs.bytes());
      channel->send({FrameType::kReply, reply.bytes()});
    }
  } catch (const ProtocolError& error) {
    log::warn("the client broke the protocol: ", error.what());
    channel->send({FrameType::kGoodbye, bytes_at(error.what(), std::strlen(error.what()))});
  }
} catch (const LinkError&) {
  // The client has gone, as it does when its process ends.
}

}  // namespace rgpu::worker
