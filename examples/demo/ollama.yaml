# Does Ollama's greedy output depend on what else is in the batch? Ollama has two runners for this model. On a CPU
# it does with Ollama's own, and does not with the one that is built on llama.cpp.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: ollama
spec:
  server:
    engine: ollama
    command: [ollama, serve]
    model: smollm2
    env:
      - {name: OLLAMA_HOST, value: "$(HOST):$(PORT)"}
      # Without this, Ollama takes requests in turn, and no batch forms.
      - {name: OLLAMA_NUM_PARALLEL, value: "4"}
      - {name: OLLAMA_CONTEXT_LENGTH, value: "512"}
      - {name: OLLAMA_NO_CLOUD, value: "1"}
      - {name: OLLAMA_MODELS, value: models/ollama/models}
      # Ollama writes a key into its home directory.
      - {name: HOME, value: models/ollama}
  arms:
    - name: own-runner
      env: [{name: OLLAMA_NEW_ENGINE, value: "1"}]
      expect: BatchDependent
    - name: llama-runner
  accelerator:
    type: cpu
  compare: [text, logprobs]
  workloads:
    - name: matrix
      matrix:
        inputTokens: [24]
        outputTokens: [24]
        concurrency: [4]
        repeats: 2
  gates:
    # The runners round differently, so their lone outputs may differ from each other.
    armsAgree: []
