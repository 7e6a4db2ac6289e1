# Does an output depend on where a neighbour makes its prefill split? A split off the 64-token grid may show in
# log-probs alone, so they are compared bitwise. The other workloads try the fix from other sides, and time it.
# Both arms get the same card, since two cards can differ in speed by more than the arms do.
#
# Give it your two images, and a PVC named "models" that holds the model. For two GPUs per server, set
# accelerator.count to 2 and add --tp-size 2.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: prefill-split-point
spec:
  server:
    engine: sglang
    command: [python3, -m, sglang.launch_server, --model-path, /models/model]
    # fa3 needs a Hopper GPU. In deterministic mode it keeps the radix cache on, which cacheHit needs, and splits a
    # prompt anywhere. triton splits only at multiples of 4,096, so with these chunks SGLang 0.5 would hang.
    # Without incremental streaming, the speed wave's events would not fit into the runner's memory.
    args: [--host, $(HOST), --port, $(PORT), --enable-metrics, --decode-log-interval, "1",
           --enable-deterministic-inference, --attention-backend, fa3, --chunked-prefill-size, "2048",
           --incremental-streaming-output]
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
    - {name: before, image: "sglang:main", expect: BatchDependent}
    - {name: after, image: "sglang:aligned-split"}
  accelerator:
    type: nvidia
  compare: [tokens, text, logprobs]
  workloads:
    - name: split
      splitPoint:
        inputTokens: 3000
        grid: 64
        neighbourTokens: [100, 333, 700, 1000, 1500, 2000, 2500, 3500, 128, 512, 1024, 3072]
        repeats: 3
    # About 300 checked samples of each prefix per block.
    - name: shared-prefix
      sharedPrefix:
        prefixTokens: [1, 511, 2048, 4097]
        outputTokens: 100
        batches: 48
        maxBatchSize: 48
    - name: cached
      cacheHit: {}
    - name: prefill-vs-decode
      prefillVsDecode: {}
    - name: batch-sizes
      matrix:
        batchSizes: {from: 1, to: 50}
        identicalPrompts: true
        outputTokens: [100]
    - name: speed
      compare: [tokens, text]
      matrix:
        inputTokens: [1024]
        outputTokens: [1024]
        concurrency: [256]
  gates:
    # The fix may move the split of a lone prompt too.
    armsAgree: []
  timeouts:
    total: 24h
