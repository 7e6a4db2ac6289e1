# Does SGLang's greedy output depend on what else is in the batch? In bfloat16, the model's own type, a batch
# changes the rounding enough to change tokens. In float32 the same requests give the same tokens.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: sglang
spec:
  server:
    engine: sglang
    command: [sglang, serve, --model-path, models/smollm2]
    args: [--host, $(HOST), --port, $(PORT), --context-length, "2048", --enable-metrics, --decode-log-interval, "1",
           # These are for a CPU without SGLang's compiled kernels.
           --device, cpu, --attention-backend, torch_native, --sampling-backend, pytorch, --disable-overlap-schedule,
           --max-total-tokens, "8192", --sleep-on-idle]
    hashPaths: [models/smollm2/model.safetensors]
  arms:
    - name: bfloat16
      args: [--dtype, bfloat16]
      expect: BatchDependent
    - name: float32
      args: [--dtype, float32]
  accelerator:
    type: cpu
  workloads:
    - name: matrix
      matrix:
        inputTokens: [24]
        outputTokens: [24]
        concurrency: [6]
  gates:
    # The arms round differently, so their lone outputs may differ from each other.
    armsAgree: []
