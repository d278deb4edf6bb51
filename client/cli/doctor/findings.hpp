// What `rgpu doctor` has found, in the order of its checks.
#pragma once

#include <string>
#include <vector>

namespace rgpu::cli::doctor {

enum class Verdict { kOk, kSkipped, kWarning, kFailure };

struct Finding {
  std::string check;
  Verdict verdict{};
  std::string message;
  std::string remedy;
};

class Findings {
 public:
  // As in all of rgpu's messages, the first sentence is the cause and the rest is the remedy.
  void add(Verdict verdict, const char* check, const std::string& words);
  void ok(const char* check, const std::string& words) { add(Verdict::kOk, check, words); }
  void skip(const char* check, const std::string& words) { add(Verdict::kSkipped, check, words); }
  void warn(const char* check, const std::string& words) { add(Verdict::kWarning, check, words); }
  void fail(const char* check, const std::string& words) { add(Verdict::kFailure, check, words); }

  // Takes those of another doctor. False if this is not what json() gives.
  bool add_json(const std::string& output);

  Verdict worst() const;
  std::string table() const;
  std::string json() const;

 private:
  std::vector<Finding> all_;
};

}  // namespace rgpu::cli::doctor
