apiVersion: v2
name: fleet-parity
description: Checks on one physical accelerator whether an LLM server's output depends on its batch or its settings.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
