#include "client/cli/container/recipes.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "client/cli/container/engine.hpp"
#include "client/cli/container/host.hpp"
#include "proto/base/own_tree.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"

namespace rgpu::cli {
namespace {

// dpkg leaves what depends on OFED, such as an MPI, where apt would remove it. The release's
// packages of the same names then take OFED's place. They are named by release, because an image
// may have a source with OFED's higher versions.
constexpr const char* kVerbsSteps = R"steps(# hadolint ignore=DL3002
USER 0

# Mellanox OFED's libibverbs has no PVRDMA provider. NGC's entrypoint would install it again from
# /opt/mellanox/DEBS.
# hadolint ignore=DL3008,DL4006,SC2086
RUN set -eu; \
    if ! command -v apt-get >/dev/null; then \
        echo "This image has no apt-get. Use rgpu container, which changes no image." >&2; exit 1; \
    fi; \
    . /etc/os-release; \
    export DEBIAN_FRONTEND=noninteractive; \
    apt-get update; \
    ofed="$(dpkg-query -W -f '${Package} ${Version}\n' | \
        awk 'tolower($2) ~ /ofed|mlnx/ { print $1 }')"; \
    wanted="rdma-core libibverbs1 ibverbs-providers ibverbs-utils"; \
    for package in $ofed; do \
        if apt-cache madison "$package" | grep -qv -i -e ofed -e mlnx; then \
            wanted="$wanted $package"; \
        fi; \
    done; \
    if [ -n "$ofed" ]; then dpkg --purge --force-depends $ofed; fi; \
    rm -rf /opt/mellanox/DEBS; \
    apt-get install -y --no-remove --no-install-recommends -t "$VERSION_CODENAME" --fix-broken; \
    apt-get install -y --no-remove --no-install-recommends -t "$VERSION_CODENAME" $wanted; \
    rm -rf /var/lib/apt/lists/*

)steps";

std::string client_steps() {
  std::string steps;
  for (const char* folder : {"bin", "lib/rgpu", "share"})
    steps += text("COPY ", folder, " ", kMountPoint, "/", folder, "\n");
  return text(steps, "RUN ln -sf ", kMountPoint, "/bin/rgpu /usr/local/bin/rgpu\n");
}

}  // namespace

// Nothing can be escaped in a FROM line.
std::string dockerfile(const std::string& image) {
  auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("._-/:@").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!std::ranges::all_of(image, is_allowed) || image.find("://") != image.npos) {
    throw std::invalid_argument(text("'", control::shown(image), "' is not an image's name. Write ",
                                     "[REGISTRY/]NAME[:TAG], in letters, digits and . _ - / : @"));
  }
  return text(
      "# Build it with rgpu's folder as the context:\n#   docker build -t NAME -f THIS_FILE ",
      control::shown(quoted({own_tree()})), "\nFROM ", image, "\n", kVerbsSteps, client_steps(),
      "\n# If the image had another user than root, name that user here.\n");
}

std::string cdi_spec() {
  using control::Json;
  Json edits{{"mounts", Json::array({{{"hostPath", own_tree()},
                                      {"containerPath", kMountPoint},
                                      {"options", {"bind", "ro", "nosuid", "nodev"}}}})}};
  for (const std::string& node : rdma_nodes()) {
    edits["deviceNodes"].push_back({{"path", node}, {"permissions", "rw"}});
  }
  return control::json_text(
      {{"cdiVersion", "0.5.0"},
       {"kind", "rgpu/client"},
       {"devices", Json::array({{{"name", "all"}, {"containerEdits", edits}}})}});
}

}  // namespace rgpu::cli
