# docs/kubernetes.md is the manual.

image:
  # Required: where you have pushed the image of deploy/images/server.Dockerfile.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
imagePullSecrets: []

# The file `identity` that `rgpud token create` makes. Give one of these.
identity:
  # A Secret in the release's namespace, with the key `identity`.
  existingSecret: ""
  # The file's content: --set-file identity.value=pool/identity
  value: ""

# A token for each of the clients' namespaces: --set-file tokens.vision=vision.token
tokens: {}
# Ids from `rgpud token list`, in quotes. Every server revokes them for good, without a restart.
revokedTokens: []

# If empty, the nodes with the label nvidia.com/gpu.present=true.
nodeSelector: {}
tolerations:
  - key: nvidia.com/gpu
    operator: Exists
    effect: NoSchedule
# Empty where NVIDIA's runtime is the nodes' default.
runtimeClassName: nvidia
priorityClassName: ""
# Without a limit for nvidia.com/gpu, a server takes all GPUs of its node.
resources:
  requests:
    cpu: 500m
    memory: 512Mi

# For RDMA, and for clients outside the cluster.
hostNetwork: false
# Lets clients choose RDMA by themselves, though it is not encrypted.
trustedFabric: false
# The links on offer, of shm, rdma and tcp. If empty, all.
links: []
# "::" where pods have IPv6 addresses.
listenAddress: 0.0.0.0
port: 56001
metricsPort: 56002
# The namespaces, beside the release's own, whose pods may read the metrics, which name tenants.
# ["*"] leaves the NetworkPolicy out.
metricsNamespaces: [monitoring]

# The folder of each node for state/, libraries/ and cache/.
hostPath: /var/lib/rgpu

# More flags of rgpud, such as --idle-limit=8h.
extraArgs: []
# More variables, as in a container's `env`.
extraEnv: []

# A server's programs end with its pod, so by default an upgrade replaces no pod.
updateStrategy:
  type: OnDelete

serviceMonitor:
  # true, false, or auto: where the cluster knows that kind.
  enabled: auto
  # Those by which your Prometheus selects ServiceMonitors.
  labels: {}
