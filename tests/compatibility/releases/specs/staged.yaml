# An intruder shows an effect, so the second stage runs.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: staged
spec:
  server:
    engine: llama.cpp
    command: [scripted-server, --engine=llama.cpp, --host=$(HOST), --port=$(PORT), --chunk=32]
  accelerator: {type: cpu}
  arms:
    - {name: a, args: ["--quirk=gather-late:at=5"]}
    - {name: b, args: ["--quirk=gather-late:at=5", "--fault=flip-token:intruder=20,at=12"]}
  workloads:
    - {name: intruder, intruder: {inputTokens: 16, outputTokens: 16, intruderTokens: [30], atToken: [4]}}
    - {name: second, onlyIfEffect: intruder, matrix: {inputTokens: [16], outputTokens: [12], concurrency: [1]}}
