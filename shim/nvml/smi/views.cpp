#include "shim/nvml/smi/views.hpp"

#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::smi {
namespace {

constexpr const char* kUnknown = "N/A";

std::string with_unit(const Field& field, const std::string& value) {
  return field.unit.empty() ? value : text(value, " ", field.unit);
}

std::string cell(const std::vector<Field>& fields, const char* name, const Subject& subject) {
  const Field& field = field_called(fields, name);
  const Value value = field.read(subject);
  return value ? text(*value, field.unit) : kUnknown;
}

std::string cuda_version() {
  const auto version = value_of<int>("nvmlSystemGetCudaDriverVersion_v2");
  return version ? control::cuda_version_text(*version) : kUnknown;
}

std::string csv_line(const Query& query, const Subject& subject) {
  std::vector<std::string> cells;
  for (const Field* field : query.fields) {
    const Value value = field->read(subject);
    cells.push_back(!value ? "[N/A]" : query.has_units ? with_unit(*field, *value) : *value);
  }
  return control::joined(cells, ", ") + "\n";
}

}  // namespace

// Tools look for these two labels, and for a space after each value.
std::string versions() {
  return text("rgpu's nvidia-smi ", RGPU_RELEASE,
              "   Driver Version: ", cell(gpu_fields(), "driver_version", {}),
              "   CUDA Version: ", cuda_version(), "   (the server's)\n");
}

std::string table(const std::vector<Device>& devices) {
  control::Table gpus{{"GPU", "Name", "Bus-Id", "Temp", "Power", "Memory-Usage", "GPU-Util"}};
  control::Table programs{{"GPU", "PID", "Process name", "GPU Memory"}};
  for (Device device : devices) {
    auto of_gpu = [&](const char* name) { return cell(gpu_fields(), name, {device}); };
    const std::string celsius = of_gpu("temperature.gpu");
    gpus.push_back({of_gpu("index"), of_gpu("name"), of_gpu("pci.bus_id"),
                    celsius == kUnknown ? celsius : celsius + "C", of_gpu("power.draw"),
                    text(of_gpu("memory.used"), " / ", of_gpu("memory.total")),
                    of_gpu("utilization.gpu")});
    for (const nvml::Process& process : processes(device)) {
      auto& row = programs.emplace_back(1, gpus.back().front());
      for (const char* name : {"pid", "process_name", "used_gpu_memory"}) {
        row.push_back(cell(process_fields(), name, {device, process}));
      }
    }
  }
  return text(versions(), "\n", control::aligned(gpus), "\n",
              programs.size() > 1 ? control::aligned(programs) : "No running processes found\n");
}

std::string list(const std::vector<Device>& devices) {
  std::string lines;
  for (Device device : devices) {
    auto of_gpu = [&](const char* name) { return cell(gpu_fields(), name, {device}); };
    lines += text("GPU ", of_gpu("index"), ": ", of_gpu("name"), " (UUID: ", of_gpu("uuid"), ")\n");
  }
  return lines;
}

std::string csv(const std::vector<Device>& devices, const Query& query) {
  std::vector<std::string> headings;
  for (const Field* field : query.fields) {
    headings.push_back(text(field->name, field->unit.empty() ? "" : text(" [", field->unit, "]")));
  }
  std::string lines = query.has_header ? control::joined(headings, ", ") + "\n" : "";
  for (Device device : devices) {
    for (const auto& process :
         query.is_of_processes ? processes(device) : std::vector<nvml::Process>(1)) {
      lines += csv_line(query, {device, process});
    }
  }
  return lines;
}

std::string field_names(const std::vector<Field>& fields) {
  std::string lines;
  for (const Field& field : fields) {
    lines +=
        text('"' + text(field.name), field.alias.empty() ? "" : "\" or \"", field.alias, "\"\n");
  }
  return lines;
}

}  // namespace rgpu::smi
