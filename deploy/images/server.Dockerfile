# After deploy/package:
#
#   docker build -f deploy/images/server.Dockerfile -t rgpu-server dist
FROM debian:13-slim

# Debian keeps only the newest version of a package, so a pinned one would stop building.
# hadolint ignore=DL3008
RUN --mount=type=bind,target=/dist \
    apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        /dist/rgpu-server_*_amd64.deb ibverbs-providers libibverbs1 libopenblas0-serial \
    && rm -rf /var/lib/apt/lists/*

# NVIDIA's container runtime brings the host's driver and NVML.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
EXPOSE 56001

# As root, so that each tenant's workers get a user of their own.
ENTRYPOINT ["rgpud"]
CMD ["--config", "/etc/rgpu/rgpud.yaml"]
