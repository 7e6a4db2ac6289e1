# Do pairs of concurrent strict-JSON requests kill the server? The old build must crash, or this load proves nothing
# about the fix. The new one must finish every JSON reply with `stop` and satisfy the schema.
#
# Give it your two images, a PVC named "models" that holds the model, and the parsers that suit that model.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: structured-output-crash
spec:
  server:
    engine: vllm
    command: [vllm, serve, /models/model]
    args: [--host, $(HOST), --port, $(PORT), --max-model-len, "40960", --reasoning-parser, qwen3,
           --enable-auto-tool-choice, --tool-call-parser, hermes]
    hashPaths: [/models/model]
    podTemplate:
      spec:
        containers:
          - name: server
            volumeMounts: [{name: models, mountPath: /models, readOnly: true}]
        volumes:
          - name: models
            persistentVolumeClaim: {claimName: models, readOnly: true}
  arms:
    - {name: old, image: "engine:old", expect: ServerCrashed}
    - {name: new, image: "engine:new"}
  accelerator:
    type: nvidia
  workloads:
    - name: pairs
      sampling: {temperature: 0.7}
      structured: {mix: [json], concurrency: [2], repeats: 30, maxTokens: 2048}
    - name: mixed-streams
      sampling: {temperature: 0.7}
      structured: {mix: [streamedPlain, streamedJson, reasoning], concurrency: [2], repeats: 15, maxTokens: 2048}
    # The schema must win over the prompt.
    - name: contradiction
      prompts:
        texts: ['Reply with exactly {"status": "failed"}.']
      structured:
        schema: '{"type": "object", "properties": {"status": {"const": "ok"}}, "required": ["status"],
                  "additionalProperties": false}'
        mix: [json]
        concurrency: [1]
        repeats: 1
        maxTokens: 2048
    - name: tool-call
      structured: {mix: [toolCall], concurrency: [1], repeats: 1, maxTokens: 2048}
    # The aim is a prompt of 32,726 tokens. Padding is counted in words, so adjust it to your tokenizer.
    - name: long-prompt
      structured: {mix: [json], concurrency: [1], repeats: 1, maxTokens: 2048, paddingWords: 28000}
  gates:
    armsAgree: []
