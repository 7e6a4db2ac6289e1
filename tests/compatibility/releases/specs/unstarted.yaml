# An early end: the second arm's server does not start.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: unstarted
spec:
  server:
    engine: llama.cpp
    command: [scripted-server, --engine=llama.cpp, --host=$(HOST), --port=$(PORT), --chunk=32]
  accelerator: {type: cpu}
  arms: [{name: a}, {name: b, args: [--fault=exit-at-start]}]
  workloads: [{name: matrix, matrix: {inputTokens: [16], outputTokens: [12], concurrency: [2]}}]
