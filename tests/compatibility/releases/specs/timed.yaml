# Two timed arms, of which one is slower and gives other output.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: timed
spec:
  server:
    engine: llama.cpp
    command: [scripted-server, --engine=llama.cpp, --host=$(HOST), --port=$(PORT), --chunk=32]
  accelerator: {type: cpu}
  arms: [{name: a}, {name: b, args: [--step-ms=12, --fault=flip-token]}]
  workloads: [{name: matrix, matrix: {inputTokens: [16], outputTokens: [8], concurrency: [1], repeats: 2}}]
  gates: {maxSlowdown: 0.05}
