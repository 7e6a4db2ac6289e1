# Request errors in one cell, and a crash in the next.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: broken
spec:
  server:
    engine: llama.cpp
    command: [scripted-server, --engine=llama.cpp, --host=$(HOST), --port=$(PORT), --chunk=32]
  accelerator: {type: cpu}
  arms: [{name: a, args: ["--fault=cut:width=2", "--fault=exit:batch=3"]}]
  workloads: [{name: matrix, matrix: {inputTokens: [16], outputTokens: [12], concurrency: [2, 3]}}]
  timeouts: {unhealthy: 2s}
