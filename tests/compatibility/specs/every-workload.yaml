# Every kind of workload with its defaults, and each setting that changes how waves are laid out.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: every-workload
spec:
  server:
    engine: vllm
    command: [vllm, serve, model, --port, $(PORT)]
  arms: [{name: a}, {name: b}]
  workloads:
    - {name: matrix, matrix: {}}
    - {name: closed-loop, matrix: {inputTokens: [16, 24, 32], concurrency: [2], arrival: ClosedLoop, mixLengths: true}}
    - {name: identical, matrix: {concurrency: [3], identicalPrompts: true, repeats: 2}}
    - {name: batch-sizes, matrix: {batchSizes: {from: 2, to: 6, step: 2}}}
    - {name: seeded, sampling: {temperature: 0.8, topP: 0.95, seed: 7}, matrix: {concurrency: [2]}}
    - {name: own-prompts, prompts: {texts: [One, Two, Three]}, matrix: {concurrency: [2]}}
    - {name: second-stage, onlyIfEffect: matrix, matrix: {concurrency: [2]}}
    - {name: intruder, intruder: {}}
    - {name: split-point, splitPoint: {}}
    - {name: shared-prefix, sharedPrefix: {}}
    - {name: cache-hit, cacheHit: {}}
    - {name: prefill-vs-decode, prefillVsDecode: {}}
    - {name: structured, structured: {mix: [json, streamedJson, plain, streamedPlain, reasoning, toolCall]}}
    - {name: quality, quality: {dataset: {configMap: {name: items, key: sums.csv}}, concurrency: [2]}}
    - {name: binary, binary: {bodies: ['{"input": "One"}', '{"input": "Two"}'], concurrency: [1, 2]}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: items
data:
  sums.csv: |
    prompt,answer
    What is 1 + 1?,2
    What is 2 + 3?,5
    What is 4 + 4?,8
