# What every stored bundle is a run of, so that they can be compared with each other.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: stored
spec:
  server:
    engine: llama.cpp
    command: [llama-server, --model, model.gguf]
    args: [--host, $(HOST), --port, $(PORT), --offline, --metrics, --threads, "1", --cache-ram, "0",
           --parallel, "4", --ctx-size, "1024"]
    hashPaths: [model.gguf]
  arms:
    - name: shared-kv
      args: [--kv-unified]
    - name: split-kv
      args: [--no-kv-unified, --ubatch-size, "16", --flash-attn, "off"]
  accelerator:
    type: cpu
  compare: [tokens, text, logprobs]
  workloads:
    - name: matrix
      matrix: {inputTokens: [24], outputTokens: [12], concurrency: [4]}
  gates:
    armsAgree: []
  shrink: true
