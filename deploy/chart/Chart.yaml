apiVersion: v2
name: nimsync
description: Keeps a cluster's NVIDIA NIM models the way a Git repository describes them
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
