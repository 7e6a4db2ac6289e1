# Does vLLM's output depend on what else is in the batch? On a CPU in float32 it does: torch multiplies one row and
# several rows with different kernels. That seldom changes a token, but log-probs show it. In bfloat16, with the
# testbed's AVX2 kernels, every bit stays the same. A GPU uses other kernels, so test again there.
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
    - name: float32
      args: [--dtype, float32]
      expect: BatchDependent
    - name: bfloat16
      args: [--dtype, bfloat16]
  accelerator:
    type: cpu
  compare: [tokens, text, logprobs]
  workloads:
    - name: matrix
      matrix:
        inputTokens: [16]
        outputTokens: [12]
        concurrency: [4]
  gates:
    # The arms round differently, so their lone outputs may differ from each other.
    armsAgree: []
