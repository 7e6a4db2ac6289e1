# A fault in each kind of check: tokens, a cache hit, prompt log-probs, validity, scores and bytes.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: faulty
spec:
  server:
    engine: vllm
    command: [scripted-server, --engine=vllm, --host=$(HOST), --port=$(PORT), --chunk=32]
  accelerator: {type: cpu}
  arms:
    - name: a
      args:
        - --fault=flip-token:twins=1,route=completion
        - --fault=flip-token:cached=1
        - --fault=nudge-prompt-logprob:at=27
        - --fault=say-nothing:role=tool
        - --fault=wrong-answer:sum=7,batch=2
        - --fault=flip-text:route=speech,batch=2,at=5
  workloads:
    - {name: identical, matrix: {inputTokens: [16], outputTokens: [12], concurrency: [2], identicalPrompts: true}}
    - {name: cache, cacheHit: {prefixTokens: [16], suffixTokens: 8, outputTokens: 12}}
    - {name: rescore, prefillVsDecode: {inputTokens: [16], outputTokens: 12, sequences: 2}}
    - name: json
      structured: {mix: [json, streamedJson, plain, streamedPlain, reasoning, toolCall], concurrency: [6], repeats: 1}
    - {name: sums, quality: {dataset: {file: sums.csv}, pattern: '.* is (\d+)\.', concurrency: [4]}}
    - {name: audio, binary: {bodies: ['{"input": "one"}', '{"input": "two"}'], concurrency: [2]}}
