# /etc/rgpu/rgpud.yaml. Its keys are the options of `rgpud --help`, without their dashes.
version: 1
state: /var/lib/rgpu/state
cache: /var/cache/rgpu
listen: 0.0.0.0:56001
metrics: 127.0.0.1:56002
# idle-limit: 8h
# RDMA is not encrypted. Turn this on if you trust all who can reach its network.
# trusted-fabric: true
# links: shm,rdma,tcp
