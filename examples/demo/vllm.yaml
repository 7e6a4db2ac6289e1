# Does vLLM's greedy output depend on what else is in the batch? In bfloat16, the model's own type, a batch changes
# the rounding enough to change tokens. In float32 the same requests give the same tokens.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: vllm
spec:
  server:
    engine: vllm
    command: [vllm, serve, models/smollm2]
    args: [--host, $(HOST), --port, $(PORT), --max-model-len, "2048",
           # These are for a CPU without vLLM's compiled kernels.
           --enforce-eager, --compilation-config, '{"custom_ops": ["none"]}', --distributed-executor-backend, uni,
           --kv-cache-memory-bytes, "400000000", --gpu-memory-utilization, "0.05"]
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
