apiVersion: v2
name: kiln
description: The network of a Kubernetes cluster, on Open vSwitch
type: application
version: 0.1.0
# A Pod's token names its Node from 1.32 on.
kubeVersion: ">=1.32.0-0"
