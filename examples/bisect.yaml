# Which vLLM release changed this model's greedy output? The first is known to be good.
# Give it your releases, and a PVC named "models" that holds the model.
apiVersion: fleetparity.dev/v1alpha1
kind: ParitySearch
metadata:
  name: which-release
spec:
  template:
    spec:
      server:
        engine: vllm
        command: [vllm, serve, /models/llm]
        args: [--host, $(HOST), --port, $(PORT), --no-enable-prefix-caching]
        hashPaths: [/models/llm]
        podTemplate:
          spec:
            containers: [{name: server, volumeMounts: [{name: models, mountPath: /models, readOnly: true}]}]
            volumes: [{name: models, persistentVolumeClaim: {claimName: models, readOnly: true}}]
      accelerator: {type: nvidia}
      workloads:
        - name: alone
          matrix: {inputTokens: [128, 2048], outputTokens: [128], concurrency: [1], requests: 8}
  bisect:
    - vllm/vllm-openai:v0.10.2
    - vllm/vllm-openai:v0.11.0
    - vllm/vllm-openai:v0.11.1
    - vllm/vllm-openai:v0.11.2
    - vllm/vllm-openai:v0.12.0
