apiVersion: v2
name: rgpu
description: A pool of GPU servers, for pods and machines that have no GPU
type: application
version: 0.1.0
appVersion: 0.1.0
# For appArmorProfile.
kubeVersion: ">=1.30.0-0"
