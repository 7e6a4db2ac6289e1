# In SGLang's deterministic mode with mixed chunks, does one decode step that is shared with another request's
# prefill change a greedy output? Four builds are compared, each from fresh starts.
#
# Give it your four images, and a PVC named "models" that holds the model. It runs with the radix cache off. For
# the cache-on half of the study, apply it under another name without --disable-radix-cache.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: mixed-chunk-intruder
spec:
  server:
    engine: sglang
    command: [python3, -m, sglang.launch_server, --model-path, /models/model]
    # The default chunk depends on the GPU, and with one below 4,096 this backend would never start a long prompt.
    args: [--host, $(HOST), --port, $(PORT), --enable-metrics, --decode-log-interval, "1",
           --enable-deterministic-inference, --attention-backend, triton, --enable-mixed-chunk, --disable-radix-cache,
           --chunked-prefill-size, "8192"]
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
    - {name: main, image: "sglang:main", expect: BatchDependent}
    - {name: patch-a, image: "sglang:patch-a", expect: Observe}
    - {name: patch-b, image: "sglang:patch-b", expect: Observe}
    - {name: both, image: "sglang:both-patches"}
  accelerator:
    type: nvidia
  rounds: 2
  workloads:
    # The intruder comes about 4,120 tokens into the target, which then has room to flip 100 tokens later.
    # To replay a known pair of requests, give them as prompts.tokenIds and leave the two lengths out.
    - name: intruder
      compare: [tokens, text, logprobs]
      intruder:
        inputTokens: 4096
        outputTokens: 256
        intruderTokens: [255]
        atToken: [24]
    - name: closed-loop
      matrix:
        inputTokens: [300, 650, 1000, 1400, 1800, 2200, 2600, 3000]
        mixLengths: true
        outputTokens: [64]
        concurrency: [1, 8]
        arrival: ClosedLoop
        requests: 32
  gates:
    # A patched kernel may change lone outputs too.
    armsAgree: []
