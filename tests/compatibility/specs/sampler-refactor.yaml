# A speed-only change to a speech engine's sampler must leave every seeded sample the same, and rendered audio
# byte-identical. The old path is behind an environment variable, and each affected model gets its own A/B.
# The long output shows whether the cost per token grows with position.
#
# The image, its command, the variable and the speech request's fields stand for your engine's own.
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: sampler-refactor
spec:
  server:
    engine: openai
    image: speech-engine:new-sampler
    command: [speech-server]
    args: [--host, $(HOST), --port, $(PORT), --served-model-name, speech]
    podTemplate:
      spec:
        containers:
          - name: server
            volumeMounts: [{name: models, mountPath: /models, readOnly: true}]
        volumes:
          - name: models
            persistentVolumeClaim: {claimName: models, readOnly: true}
  arms:
    - name: small-old
      args: [--model, /models/small]
      hashPaths: [/models/small]
      env: [{name: LEGACY_SAMPLER, value: "1"}]
    - name: small-new
      args: [--model, /models/small]
      hashPaths: [/models/small]
    - name: large-old
      args: [--model, /models/large]
      hashPaths: [/models/large]
      env: [{name: LEGACY_SAMPLER, value: "1"}]
    - name: large-new
      args: [--model, /models/large]
      hashPaths: [/models/large]
  accelerator:
    type: nvidia
  rounds: 2
  workloads:
    # References with fewer than 8 distinct tokens make this Inconclusive.
    - name: seeded
      sampling: {temperature: 0.8, topP: 0.95, seed: 7}
      matrix:
        inputTokens: [64]
        outputTokens: [1024]
        concurrency: [1]
        requests: 8
    # PCM has no container header, which could vary by itself.
    - name: audio
      binary:
        path: /v1/audio/speech
        bodies:
          - '{"model": "speech", "voice": "default", "response_format": "pcm", "seed": 7,
             "input": "The night train leaves from platform four at ten past nine."}'
        repeats: 3
  gates:
    armsAgree: [[small-old, small-new], [large-old, large-new]]
    # A plain OpenAI-compatible server may not report cache hits. Switch its prefix cache off, if it has one.
    tolerate: [CacheNotIsolated]
