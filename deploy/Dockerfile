# One image for the head and the workers. From the repository's root:
#   docker build -f deploy/Dockerfile -t REGISTRY/kshot:0.1.0 .
# PyPI's torch brings its own CUDA libraries, and kshot compiles none of DeepSpeed's operators.
FROM python:3.11-slim-bookworm

# KubeRay's probes call wget, Ray's launcher rsync and ps, and torch.compile a C++ compiler.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

# Ray's autoscaler needs boto3 on AWS.
RUN --mount=type=bind,target=/source,rw \
    pip install --no-cache-dir --constraint /source/requirements.txt /source boto3

RUN useradd --create-home --uid 1000 ray
USER ray
WORKDIR /home/ray
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility

# Ray reports nothing, and gives up on a silent node in about 20 s instead of a minute.
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off \
    RAY_health_check_period_ms=1000 RAY_health_check_timeout_ms=3000
