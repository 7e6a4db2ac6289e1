# Does furiosa-llm's greedy output depend on the batch, and is profile-guided decode batching the cause?
# Both arms run on one RNGD with one compiled artifact and the same input IDs. A short screen comes first. The full
# matrix and the quality set run only if the arms differ in it.
#
# Give it your image, and a PVC named "models" that holds the model and its FXB (built with `fxb build -tp 8`).
apiVersion: fleetparity.dev/v1alpha1
kind: ParityExperiment
metadata:
  name: rngd-batch-dependence
spec:
  server:
    engine: furiosa-llm
    image: furiosaai/furiosa-llm:2026.4.0
    command: [furiosa-llm, serve, /models/8b]
    args: [--host, $(HOST), --port, $(PORT), --fxb, /models/8b.fxb, --max-model-len, "9216",
           --no-enable-prefix-caching]
    hashPaths: [/models/8b, /models/8b.fxb]
    podTemplate:
      spec:
        containers:
          - name: server
            resources:
              requests: {cpu: "10", memory: 100Gi}
            volumeMounts: [{name: models, mountPath: /models, readOnly: true}]
        volumes:
          - name: models
            persistentVolumeClaim: {claimName: models, readOnly: true}
  arms:
    - name: default
      expect: BatchDependent
    - name: no-profile-guided
      args: [--no-profile-guided-decode-batching]
  accelerator:
    type: rngd
  workloads:
    - name: screen
      matrix:
        inputTokens: [128, 8192]
        outputTokens: [128]
        concurrency: [1, 4, 16]
    - name: full
      onlyIfEffect: screen
      matrix:
        inputTokens: [128, 512, 2048, 8192]
        outputTokens: [32, 128]
        concurrency: [1, 4, 16]
    - name: held-out
      onlyIfEffect: screen
      quality:
        dataset:
          configMap: {name: rngd-held-out, key: items.csv}
        system: "Reply with one line of the form ANSWER: <number>, and nothing else."
        pattern: "ANSWER: (-?[0-9]+)"
        concurrency: [4, 16]
---
# A model-written placeholder, too small and too easy to judge quality by. Replace it with your own held-out set.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rngd-held-out
data:
  items.csv: |
    question,answer
    What is 17 plus 26?,43
    What is 91 minus 38?,53
    What is 12 times 14?,168
    What is 144 divided by 9?,16
    What is 2 to the power of 10?,1024
    What is the square root of 225?,15
    What is 15 percent of 200?,30
    What is the remainder of 100 divided by 7?,2
    What is the smallest prime above 50?,53
    What is the greatest common divisor of 48 and 36?,12
    What is the sum of the whole numbers from 1 to 20?,210
    How many minutes are in three and a half hours?,210
    How many days are in a leap year?,366
    How many edges does a cube have?,12
    How many millimetres are in 4 metres?,4000
    How many degrees do the angles of a triangle add up to?,180
