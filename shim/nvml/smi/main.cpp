// rgpu's nvidia-smi. Images get NVIDIA's from their host, and a host without a GPU has none.

#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <span>
#include <thread>

#include "proto/base/process.hpp"
#include "proto/base/settings.hpp"
#include "proto/control/cli/words.hpp"
#include "shim/nvml/smi/views.hpp"

namespace rgpu::smi {
namespace {

constexpr const char* kHelp =
    R"(rgpu's nvidia-smi shows the GPUs of the lease that it runs under. It is not NVIDIA's.

  nvidia-smi                       a table of GPUs and of the lease's processes
  -L, --list-gpus                  a line for each GPU
  --query-gpu=FIELD,...            see --help-query-gpu
  --query-compute-apps=FIELD,...   see --help-query-compute-apps
  --format=csv[,noheader][,nounits]
  -i, --id=ID,...                  only these, by index, UUID or PCI bus id
  -l, --loop[=SECONDS]             repeat, by default every 5 s
  -lms, --loop-ms=MILLISECONDS
  --version
)";

Failure mistake(const std::string& words) { return {Failure::kBadArgument, words}; }

class Request {
 public:
  explicit Request(std::span<char*> arguments) : rest_(arguments) {
    while (!rest_.empty()) take_flag();
  }

  void serve() {
    if (!fixed_.empty()) return control::print(fixed_);
    if (setting(kLeaseVariable).empty()) {
      throw Failure(Failure::kNoDriver,
                    "there is no lease here. Run rgpu run -- nvidia-smi, or for the pool rgpu smi");
    }
    start_nvml();
    const std::vector<Device> chosen = devices(ids_);
    for (;; query_.has_header = false) {
      control::print(wants_versions_          ? versions()
                     : wants_list_            ? list(chosen)
                     : !query_.fields.empty() ? csv(chosen, query_)
                                              : table(chosen));
      if (pause_.count() == 0) return;
      std::this_thread::sleep_for(pause_);
    }
  }

 private:
  std::string_view next() {
    const std::string_view word = rest_.front();
    rest_ = rest_.subspan(1);
    return word;
  }

  void take_flag() {
    const std::string_view word = next();
    const std::string_view flag = word.substr(0, word.find('='));
    const bool has_value = flag != word || (!rest_.empty() && rest_.front()[0] != '-');
    auto value = [&] {
      if (!has_value) throw mistake(text(flag, " needs a value. See nvidia-smi --help"));
      return flag != word ? word.substr(flag.size() + 1) : next();
    };
    auto count = [&] { return control::parse_count(flag, value(), 1, INT32_MAX); };

    if (flag == "-L" || flag == "--list-gpus") {
      wants_list_ = true;
    } else if (flag == "--query-gpu" || flag == "--query-compute-apps") {
      take_fields(flag != "--query-gpu", value());
    } else if (flag == "--format") {
      take_format(value());
    } else if (flag == "-i" || flag == "--id") {
      ids_ = value();
    } else if (flag == "-l" || flag == "--loop") {
      pause_ = std::chrono::seconds(has_value ? count() : 5);
    } else if (flag == "-lms" || flag == "--loop-ms") {
      pause_ = std::chrono::milliseconds(count());
    } else if (flag == "--version") {
      wants_versions_ = true;
    } else if (flag == "-h" || flag == "--help") {
      fixed_ = kHelp;
    } else if (flag == "--help-query-gpu" || flag == "--help-query-compute-apps") {
      fixed_ = field_names(flag.ends_with("gpu") ? gpu_fields() : process_fields());
    } else {
      throw mistake(text("'", flag, "' is not served. See nvidia-smi --help"));
    }
  }

  void take_fields(bool is_of_processes, std::string_view names) {
    query_.is_of_processes = is_of_processes;
    query_.fields.clear();
    const auto& known = is_of_processes ? process_fields() : gpu_fields();
    for (const std::string_view name : split(names, ',')) {
      query_.fields.push_back(&field_called(known, trimmed(name)));
    }
  }

  void take_format(std::string_view words) {
    for (std::string_view word : split(words, ',')) {
      word = trimmed(word);
      if (word == "noheader") {
        query_.has_header = false;
      } else if (word == "nounits") {
        query_.has_units = false;
      } else if (word != "csv") {
        throw mistake(text("--format cannot be '", word, "'. Give csv, noheader or nounits"));
      }
    }
  }

  std::span<char*> rest_;
  std::string fixed_;  // an answer that needs no server
  std::string ids_;
  bool wants_list_ = false;
  bool wants_versions_ = false;
  Query query_;
  std::chrono::milliseconds pause_{0};
};

// Outside a lease the machine's own command is the one that is meant, even if the bundle's bin/
// comes before it on the path.
void give_way(char** argv) {
  constexpr const char* kMark = "RGPU_SMI_GAVE_WAY";  // that one may be another rgpu's
  if (!setting(kLeaseVariable).empty() || !setting(kMark).empty()) return;
  setenv(kMark, "1", 1);
  std::error_code absent;
  for (const std::string_view folder : split(setting("PATH"), ':')) {
    const std::string path = text(folder, "/nvidia-smi");
    if (!std::filesystem::equivalent(path, "/proc/self/exe", absent)) execv(path.c_str(), argv);
  }
}

}  // namespace
}  // namespace rgpu::smi

int main(int argc, char** argv) {
  using rgpu::smi::Failure;
  try {
    rgpu::smi::give_way(argv);
    rgpu::smi::Request({argv + 1, argv + argc}).serve();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rgpu's nvidia-smi: %s\n", error.what());
    if (const auto* failure = dynamic_cast<const Failure*>(&error)) return failure->status;
    const bool is_mistake = dynamic_cast<const std::invalid_argument*>(&error) != nullptr;
    return is_mistake ? Failure::kBadArgument : Failure::kOther;
  }
}
