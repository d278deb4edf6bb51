#include "client/cli/doctor/findings.hpp"

#include <nlohmann/json.hpp>

#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"

namespace rgpu::cli::doctor {
namespace {

using control::Json;

constexpr std::array kNames{"ok", "skipped", "warning", "failure"};

const char* name_of(Verdict verdict) { return kNames.at(static_cast<std::size_t>(verdict)); }

}  // namespace

void Findings::add(Verdict verdict, const char* check, const std::string& words) {
  const std::size_t end = verdict >= Verdict::kWarning ? words.find(". ") : words.npos;
  all_.push_back(
      {check, verdict, words.substr(0, end), end != words.npos ? words.substr(end + 2) : ""});
}

bool Findings::add_json(const std::string& output) try {
  const Json report = Json::parse(output);
  for (const Json& entry : report.at("checks")) {
    const auto* name =
        std::find(kNames.begin(), kNames.end(), entry.at("status").get<std::string>());
    if (name == kNames.end()) return false;
    all_.push_back({entry.at("name"), static_cast<Verdict>(name - kNames.begin()),
                    entry.at("message"), entry.at("remedy").is_null() ? "" : entry.at("remedy")});
  }
  return true;
} catch (const Json::exception&) {
  return false;
}

Verdict Findings::worst() const {
  Verdict worst = Verdict::kOk;
  for (const Finding& finding : all_) {
    if (finding.verdict != Verdict::kSkipped) worst = std::max(worst, finding.verdict);
  }
  return worst;
}

std::string Findings::table() const {
  control::Table rows;
  for (const Finding& finding : all_) {
    rows.push_back({finding.verdict == Verdict::kFailure ? "FAILED" : name_of(finding.verdict),
                    finding.check, finding.message});
    if (!finding.remedy.empty()) rows.push_back({"", "", "remedy: " + finding.remedy});
  }
  return control::aligned(rows);
}

std::string Findings::json() const {
  Json checks = Json::array();
  for (const Finding& finding : all_) {
    checks.push_back({{"name", finding.check},
                      {"status", name_of(finding.verdict)},
                      {"message", finding.message},
                      {"remedy", finding.remedy.empty() ? Json() : Json(finding.remedy)}});
  }
  return control::json_text({{"status", name_of(worst())}, {"checks", checks}});
}

}  // namespace rgpu::cli::doctor
