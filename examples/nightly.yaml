# Tests the nightly build on every RNGD of the pool. Has its output changed? Does it depend on the batch more than the
# released build does, or run slower? Does any card disagree with its peers?
#
# Give it your images, and a PVC named "models" that every node can mount. An FXB holds the compiled kernels, so each
# build needs its own: have the job that pushes the nightly image run its `fxb build` too, before this schedule fires.
apiVersion: fleetparity.dev/v1alpha1
kind: ParitySchedule
metadata:
  name: nightly
spec:
  schedule: "30 2 * * *"
  timeZone: Asia/Seoul
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 10800   # a run that has not begun by half past five would reach into the working day
  failedRunsHistoryLimit: 3
  fleet:
    nodeSelector: {pool: rngd}
    maxParallel: 8
    minCoverage: 0.9               # some node is always being repaired
  template:
    spec:
      server:
        engine: furiosa-llm
        command: [furiosa-llm, serve, /models/8b]
        args: [--host, $(HOST), --port, $(PORT), --no-enable-prefix-caching]
        podTemplate:
          spec:
            containers:
              - name: server
                imagePullPolicy: Always   # or a node would keep an earlier night's build
                volumeMounts: [{name: models, mountPath: /models, readOnly: true}]
            volumes:
              - name: models
                persistentVolumeClaim: {claimName: models, readOnly: true}
      arms:
        - name: released
          image: furiosaai/furiosa-llm:2026.4.0
          args: [--fxb, /models/fxb/8b-2026.4.0.fxb]
          hashPaths: [/models/8b, /models/fxb/8b-2026.4.0.fxb]
        - name: nightly
          image: registry.example.com/furiosa-llm:nightly
          args: [--fxb, /models/fxb/8b-nightly.fxb]
          hashPaths: [/models/8b, /models/fxb/8b-nightly.fxb]
      accelerator:
        type: rngd
      rounds: 3
      workloads:
        - name: matrix
          matrix:
            inputTokens: [128, 2048]
            outputTokens: [64]
            concurrency: [1, 16]
      gates:
        noWorse: true
        maxSlowdown: 0.1
