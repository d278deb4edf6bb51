#include "shim/nvml/smi/fields.hpp"

#include <chrono>
#include <cstdio>
#include <ctime>

#include "proto/base/text.hpp"

namespace rgpu::smi {
namespace {

using Reader = decltype(Field::read);
using Pair = std::array<unsigned, 2>;

template <class... Values>
std::string formatted(const char* form, Values... values) {
  std::array<char, 64> letters{};
  std::snprintf(letters.data(), letters.size(), form, values...);
  return letters.data();
}

// `show` makes words of what the device's function gives.
template <class Result, class Show, class... Arguments>
Reader shown(Show show, const char* function, Arguments... arguments) {
  return [=](const Subject& subject) -> Value {
    const auto result = value_of<Result>(function, subject.device, arguments...);
    return result ? Value(show(*result)) : std::nullopt;
  };
}

// The same, for a function with two results.
template <class Show>
Reader shown_pair(Show show, const char* function) {
  return [=](const Subject& subject) -> Value {
    Pair pair{};
    return ask(function, subject.device, &pair[0], &pair[1]) ? Value(show(pair)) : std::nullopt;
  };
}

Reader words(const char* function) {
  return [=](const Subject& subject) { return text_of(function, subject.device); };
}

template <class... Arguments>
Reader number(const char* function, Arguments... arguments) {
  return shown<unsigned>([](unsigned value) { return text(value); }, function, arguments...);
}

const char* on_or_off(unsigned value) { return value != 0 ? "Enabled" : "Disabled"; }

Reader mode(const char* function) { return shown<unsigned>(on_or_off, function); }

Reader current_mode(const char* function) {
  return shown_pair([](Pair pair) { return on_or_off(pair[0]); }, function);
}

Reader watts(const char* function) {
  return shown<unsigned>([](unsigned milli) { return formatted("%.2f", milli / 1e3); }, function);
}

Reader pci(const char* form, std::uint32_t nvml::PciInfo::*part) {
  return shown<nvml::PciInfo>([=](const auto& info) { return formatted(form, info.*part); },
                              "nvmlDeviceGetPciInfo_v3");
}

Reader utilisation(std::size_t part) {
  return shown<Pair>([=](Pair rates) { return text(rates[part]); },
                     "nvmlDeviceGetUtilizationRates");
}

Reader codec_use(const char* function) {
  return shown_pair([](Pair pair) { return text(pair[0]); }, function);
}

// Up, so that a little does not read as none.
std::string mib(std::uint64_t bytes) { return text((bytes + (1 << 20) - 1) >> 20); }

// nvmlMemory_v2_t.
struct Memory {
  std::uint32_t version = 2U << nvml::kVersionShift | sizeof(Memory);
  std::uint64_t total = 0;
  std::uint64_t reserved = 0;
  std::uint64_t free = 0;
  std::uint64_t used = 0;
};

Reader memory(std::uint64_t Memory::*part) {
  auto show = [=](const Memory& all) {
    return part == &Memory::free ? text(all.free >> 20) : mib(all.*part);
  };
  return shown<Memory>(show, "nvmlDeviceGetMemoryInfo_v2");
}

Value timestamp(const Subject&) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  tm local{};
  std::array<char, 32> letters{};
  strftime(letters.data(), letters.size(), "%Y/%m/%d %T", localtime_r(&now.tv_sec, &local));
  return formatted("%s.%03ld", letters.data(), now.tv_nsec / 1'000'000);
}

const char* compute_mode(unsigned value) {
  constexpr std::array kModes{"Default", "Exclusive_Thread", "Prohibited", "Exclusive_Process"};
  return value < kModes.size() ? kModes[value] : "Unknown";
}

enum Clock : unsigned { kGraphics, kSm, kMemory, kVideo };

}  // namespace

const std::vector<Field>& gpu_fields() {
  using nvml::PciInfo;
  constexpr const char* kClock = "nvmlDeviceGetClockInfo";
  constexpr const char* kMaxClock = "nvmlDeviceGetMaxClockInfo";
  static const std::vector<Field> fields{
      {"timestamp", "", "", timestamp},
      {"driver_version", "", "", [](auto&) { return text_of("nvmlSystemGetDriverVersion"); }},
      {"count", "", "", [](auto&) { return text(devices("").size()); }},
      {"index", "", "", number("nvmlDeviceGetIndex")},
      {"name", "gpu_name", "", words("nvmlDeviceGetName")},
      {"serial", "gpu_serial", "", words("nvmlDeviceGetSerial")},
      {"uuid", "gpu_uuid", "", words("nvmlDeviceGetUUID")},
      {"vbios_version", "", "", words("nvmlDeviceGetVbiosVersion")},
      {"compute_cap", "", "",
       shown_pair([](Pair pair) { return text(pair[0], ".", pair[1]); },
                  "nvmlDeviceGetCudaComputeCapability")},
      {"pci.bus_id", "gpu_bus_id", "",
       shown<PciInfo>([](const PciInfo& info) { return formatted("%.32s", info.id.data()); },
                      "nvmlDeviceGetPciInfo_v3")},
      {"pci.domain", "", "", pci("0x%04X", &PciInfo::domain)},
      {"pci.bus", "", "", pci("0x%02X", &PciInfo::bus)},
      {"pci.device", "", "", pci("0x%02X", &PciInfo::device)},
      {"pci.device_id", "", "", pci("0x%08X", &PciInfo::device_id)},
      {"pci.sub_device_id", "", "", pci("0x%08X", &PciInfo::subsystem_id)},
      {"pcie.link.gen.current", "", "", number("nvmlDeviceGetCurrPcieLinkGeneration")},
      {"pcie.link.gen.max", "", "", number("nvmlDeviceGetMaxPcieLinkGeneration")},
      {"pcie.link.width.current", "", "", number("nvmlDeviceGetCurrPcieLinkWidth")},
      {"pcie.link.width.max", "", "", number("nvmlDeviceGetMaxPcieLinkWidth")},
      {"display_mode", "", "", mode("nvmlDeviceGetDisplayMode")},
      {"display_active", "", "", mode("nvmlDeviceGetDisplayActive")},
      {"persistence_mode", "", "", mode("nvmlDeviceGetPersistenceMode")},
      {"compute_mode", "", "", shown<unsigned>(compute_mode, "nvmlDeviceGetComputeMode")},
      {"ecc.mode.current", "", "", current_mode("nvmlDeviceGetEccMode")},
      {"mig.mode.current", "", "", current_mode("nvmlDeviceGetMigMode")},
      {"pstate", "", "",
       shown<unsigned>([](unsigned state) { return text("P", state); },
                       "nvmlDeviceGetPerformanceState")},
      {"memory.total", "", "MiB", memory(&Memory::total)},
      {"memory.reserved", "", "MiB", memory(&Memory::reserved)},
      {"memory.used", "", "MiB", memory(&Memory::used)},
      {"memory.free", "", "MiB", memory(&Memory::free)},
      {"utilization.gpu", "", "%", utilisation(0)},
      {"utilization.memory", "", "%", utilisation(1)},
      {"utilization.encoder", "", "%", codec_use("nvmlDeviceGetEncoderUtilization")},
      {"utilization.decoder", "", "%", codec_use("nvmlDeviceGetDecoderUtilization")},
      {"fan.speed", "", "%", number("nvmlDeviceGetFanSpeed")},
      {"temperature.gpu", "", "", number("nvmlDeviceGetTemperature", 0U)},
      {"power.draw", "", "W", watts("nvmlDeviceGetPowerUsage")},
      {"power.limit", "", "W", watts("nvmlDeviceGetPowerManagementLimit")},
      {"power.default_limit", "", "W", watts("nvmlDeviceGetPowerManagementDefaultLimit")},
      {"enforced.power.limit", "", "W", watts("nvmlDeviceGetEnforcedPowerLimit")},
      {"clocks.current.graphics", "clocks.gr", "MHz", number(kClock, kGraphics)},
      {"clocks.current.sm", "clocks.sm", "MHz", number(kClock, kSm)},
      {"clocks.current.memory", "clocks.mem", "MHz", number(kClock, kMemory)},
      {"clocks.current.video", "clocks.video", "MHz", number(kClock, kVideo)},
      {"clocks.max.graphics", "clocks.max.gr", "MHz", number(kMaxClock, kGraphics)},
      {"clocks.max.sm", "", "MHz", number(kMaxClock, kSm)},
      {"clocks.max.memory", "clocks.max.mem", "MHz", number(kMaxClock, kMemory)}};
  return fields;
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it loses track of the functions' owner

const std::vector<Field>& process_fields() {
  auto of_gpu = [](std::string_view name) {
    return Field{name, "", "", field_called(gpu_fields(), name).read};
  };
  static const std::vector<Field> fields{
      of_gpu("timestamp"),
      of_gpu("gpu_name"),
      of_gpu("gpu_bus_id"),
      of_gpu("gpu_serial"),
      of_gpu("gpu_uuid"),
      {"pid", "", "", [](const Subject& subject) { return text(subject.process.pid); }},
      {"process_name", "name", "",
       [](const Subject& subject) {
         return text_of("nvmlSystemGetProcessName", subject.process.pid);
       }},
      {"used_gpu_memory", "used_memory", "MiB", [](const Subject& subject) {
         return subject.process.memory != UINT64_MAX ? Value(mib(subject.process.memory)) : Value();
       }}};
  return fields;
}

const Field& field_called(const std::vector<Field>& fields, std::string_view name) {
  for (const Field& field : fields) {
    if (!name.empty() && (name == field.name || name == field.alias)) return field;
  }
  throw Failure(Failure::kBadArgument, text("the field '", name, "' is not served. See nvidia-smi ",
                                            "--help-query-gpu and --help-query-compute-apps"));
}

}  // namespace rgpu::smi
