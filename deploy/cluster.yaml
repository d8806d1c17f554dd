# A head and up to four nodes of four GPUs on AWS, for Ray's cluster launcher.
# Replace REGISTRY, and give the nodes' role access to your bucket. Then:
#   ray up deploy/cluster.yaml
#   ray dashboard deploy/cluster.yaml    # forwards http://localhost:8265
#   kshot submit --address http://localhost:8265 -- run lpd workers=4..16 output=s3://...
cluster_name: kshot
auth_mode: token
max_workers: 4
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: REGISTRY/kshot:0.1.0
  container_name: kshot
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # it runs the driver, and no tasks
    node_config:
      InstanceType: r6i.xlarge
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 256}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 48, GPU: 4}
    node_config:
      InstanceType: g5.12xlarge
      BlockDeviceMappings: *disk

# The image has everything; by default the launcher would install a nightly Ray.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []
