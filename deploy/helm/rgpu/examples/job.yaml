# Runs a program on a quarter of a GPU, in an image that knows nothing of rgpu.
# It fits the release `rgpu` in the namespace `rgpu`. Name your client image below.
apiVersion: batch/v1
kind: Job
metadata:
  name: rgpu-example
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/arch: amd64
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: bundle
          image: registry.example.com/rgpu-client:0.1.0
          command: [cp, -RP, /opt/rgpu/., /bundle]
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: bundle
              mountPath: /bundle
      containers:
        - name: program
          image: python:3.13-slim
          command:
            - /opt/rgpu/lib/rgpu/rgpu-enter
            - /opt/rgpu/bin/rgpu
            - run
            - --token-file=/etc/rgpu-token/token
            - --partial=0.25
            - --
          args:
            - python3
            - -c
            - |
              import ctypes
              cuda, size = ctypes.CDLL("libcuda.so.1"), ctypes.c_size_t()
              assert cuda.cuInit(0) == 0
              assert cuda.cuDeviceTotalMem_v2(ctypes.byref(size), 0) == 0
              print(f"My GPU has {size.value >> 20} MiB")
          env:
            - name: RGPU_SERVERS
              value: rgpu.rgpu.svc
            # CUDA images set it to `all`, which on a GPU node can bring in that node's driver.
            - name: NVIDIA_VISIBLE_DEVICES
              value: void
          securityContext: *unprivileged
          volumeMounts:
            - name: bundle
              mountPath: /opt/rgpu
              readOnly: true
            - name: token
              mountPath: /etc/rgpu-token
              readOnly: true
      volumes:
        - name: bundle
          emptyDir: {}
        - name: token
          secret:
            secretName: rgpu-token
