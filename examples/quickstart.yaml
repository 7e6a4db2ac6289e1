# Does llama-server's greedy output depend on what else is in the batch? With a KV cache that its slots
# share, it does. With one cache per slot, small micro-batches and no flash attention, it does not.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: quickstart
spec:
  server:
    engine: llama.cpp
    command: [llama-server, --model, models/model.gguf]
    args: [--host, $(HOST), --port, $(PORT), --offline, --metrics, --threads, "1", --cache-ram, "0",
           --parallel, "4", --ctx-size, "1024"]
    hashPaths: [models/model.gguf]
    # The rest of this section is for pods. A local run ignores it.
    image: localhost/llama-server:dev
    podTemplate:
      spec:
        securityContext: {runAsNonRoot: true, runAsUser: 65532}
        containers:
          - name: server
            workingDir: /
            volumeMounts: [{name: models, mountPath: /models, readOnly: true}]
        volumes:
          - name: models
            persistentVolumeClaim: {claimName: models, readOnly: true}
  arms:
    - name: shared-kv
      args: [--kv-unified]
      expect: BatchDependent
    - name: split-kv
      args: [--no-kv-unified, --ubatch-size, "16", --flash-attn, "off"]
  accelerator:
    type: cpu
  workloads:
    - name: matrix
      matrix:
        inputTokens: [24]
        outputTokens: [16]
        concurrency: [1, 4]
        repeats: 2
  gates:
    # The arms use different attention kernels, so their lone outputs may differ from each other.
    armsAgree: []
