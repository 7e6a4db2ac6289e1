# A Pass in every kind of workload but the intruder, which needs a server flag of its own.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: sound
spec:
  server:
    engine: vllm
    command: [scripted-server, --engine=vllm, --host=$(HOST), --port=$(PORT), --chunk=32]
  accelerator: {type: cpu}
  arms: [{name: a}]
  workloads:
    - name: closed-loop
      matrix:
        {inputTokens: [16, 1600], outputTokens: [12], concurrency: [2], arrival: ClosedLoop, mixLengths: true, requests: 3}
    - {name: sizes, matrix: {inputTokens: [16], outputTokens: [12], batchSizes: {from: 2, to: 3}}}
    - {name: own, prompts: {texts: [One, Two]}, matrix: {outputTokens: [12], concurrency: [2]}}
    - name: seeded
      sampling: {temperature: 0.8, topP: 0.95, seed: 7}
      matrix: {inputTokens: [16], outputTokens: [12], concurrency: [2]}
    - {name: split, splitPoint: {inputTokens: 100, outputTokens: 12, grid: 8, neighbourTokens: [16, 21]}}
    - {name: prefix, sharedPrefix: {prefixTokens: [16, 24], outputTokens: 12, batches: 1, maxBatchSize: 2}}
    - {name: identical, matrix: {inputTokens: [16], outputTokens: [12], concurrency: [2], identicalPrompts: true}}
    - {name: cache, cacheHit: {prefixTokens: [16], suffixTokens: 8, outputTokens: 12}}
    - {name: rescore, prefillVsDecode: {inputTokens: [16], outputTokens: 12, sequences: 2}}
    - name: json
      structured: {mix: [json, streamedJson, plain, streamedPlain, reasoning, toolCall], concurrency: [6], repeats: 1}
    - {name: sums, quality: {dataset: {file: sums.csv}, pattern: '.* is (\d+)\.', concurrency: [4]}}
    - {name: audio, binary: {bodies: ['{"input": "one"}', '{"input": "two"}'], concurrency: [2]}}
