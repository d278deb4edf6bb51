# The bundle in /opt/rgpu, for an init container or COPY --from. After deploy/package:
#
#   docker build -f deploy/images/client.Dockerfile -t rgpu-client dist
FROM debian:13-slim

ADD rgpu-client.tar.gz /opt/
ENV PATH=/opt/rgpu/bin:$PATH

USER 65532:65532
ENTRYPOINT ["rgpu"]
CMD ["--help"]
