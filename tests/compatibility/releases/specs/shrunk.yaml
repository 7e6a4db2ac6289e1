# A mismatch that is rerun and shrunk.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: shrunk
spec:
  server:
    engine: llama.cpp
    command: [scripted-server, --engine=llama.cpp, --host=$(HOST), --port=$(PORT), --chunk=32]
  accelerator: {type: cpu}
  arms: [{name: a, args: ["--fault=flip-token:batch=2", --step-ms=1]}]
  workloads: [{name: matrix, matrix: {inputTokens: [16], outputTokens: [12], concurrency: [3]}}]
  shrink: true
