# The smallest experiment, for a run that is killed and resumed.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: plain
spec:
  server:
    engine: sglang
    command: [scripted-server, --engine=sglang, --host=$(HOST), --port=$(PORT), --chunk=32]
  accelerator: {type: cpu}
  arms: [{name: a}]
  workloads:
    - {name: matrix, matrix: {inputTokens: [16], outputTokens: [12], concurrency: [2]}}
