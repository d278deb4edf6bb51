// rgpud.yaml, servers.conf, and the lists, tokens, filters and durations of a command line.

#include "client/cli/pool/servers.hpp"
#include "proto/base/mapping.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"
#include "proto/control/filter.hpp"
#include "server/daemon/cli/options.hpp"

namespace {

// Any other exception is a finding: the user would get no cause and no remedy.
template <class Parse>
bool accepts(Parse parse) try {
  parse();
  return true;
} catch (const std::invalid_argument&) {
  return false;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rgpu;
  const std::string words(as_text(bytes_at(data, size)));
  const Fd file(memfd_create("input", MFD_CLOEXEC));
  if (write(file.get(), data, size) != static_cast<ssize_t>(size)) std::abort();
  std::array<std::string, 3> line{"rgpud", "--config", text("/proc/self/fd/", file.get())};
  std::array argv{line[0].data(), line[1].data(), line[2].data()};

  accepts([&] { daemon::Options::parse(argv.size(), argv.data()); });
  accepts([&] { cli::read_server_file(line[2]); });
  accepts([&] { control::parse_server_list(words, "the list"); });
  accepts([&] { Token::parse(words); });
  accepts([&] { control::Filter::parse(words); });
  accepts([&] { control::parse_duration("the time", words); });
  return 0;
}
