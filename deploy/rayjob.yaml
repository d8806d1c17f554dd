# Pre-training and fine-tuning on two nodes of four GPUs, with KubeRay 1.6 or later.
# Replace REGISTRY and BUCKET, and then:
#   kubectl create secret generic kshot-storage --from-env-file=aws.env
#   kubectl apply -f deploy/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: kshot
spec:
  entrypoint: >-
    kshot run lpd output=s3://BUCKET/runs/lpd workers=4..8 pretrain.pairs=1024
    corpus.documents=s3://BUCKET/documents.jsonl.gz corpus.triples=s3://BUCKET/triples.tsv.gz
    corpus.entities=s3://BUCKET/entities.tsv.gz descriptions=s3://BUCKET/pid2name.json
    train=s3://BUCKET/train_wiki.json test=s3://BUCKET/val_wiki.json
  backoffLimit: 2 # after a lost head, a new cluster resumes from the last checkpoint
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # the head runs the driver, and no tasks
      template:
        spec:
          containers:
            - name: head
              image: REGISTRY/kshot:0.1.0
              envFrom:
                - secretRef:
                    name: kshot-storage
              resources:
                limits: {cpu: "4", memory: 32Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: REGISTRY/kshot:0.1.0
                envFrom:
                  - secretRef:
                      name: kshot-storage
                resources:
                  limits: {cpu: "32", memory: 128Gi, nvidia.com/gpu: "4"}
