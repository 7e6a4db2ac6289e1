# Nothing shows an effect, so the second stage is skipped.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: skipped
spec:
  server:
    engine: sglang
    command: [scripted-server, --engine=sglang, --host=$(HOST), --port=$(PORT), --chunk=32]
  accelerator: {type: cpu}
  arms: [{name: a}, {name: b}]
  workloads:
    - {name: matrix, matrix: {inputTokens: [16], outputTokens: [12], concurrency: [2]}}
    - {name: second, onlyIfEffect: matrix, matrix: {inputTokens: [16], outputTokens: [12], concurrency: [1]}}
