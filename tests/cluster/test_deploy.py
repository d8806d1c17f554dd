"""What can be checked of the deployment files without Docker, Kubernetes or a cloud."""

import re
import shlex
from importlib import metadata
from pathlib import Path

import kubernetes_validate
import yaml

from kshot.configs.loading import load_settings, parse_overrides

DEPLOY = Path(__file__).parents[2] / "deploy"


def test_the_launcher_file_passes_rays_own_validation():
    from ray.autoscaler._private.util import fillout_defaults, validate_config

    config = yaml.safe_load((DEPLOY / "cluster.yaml").read_text())
    validate_config(fillout_defaults(config))
    assert config["auth_mode"] == "token"


def test_the_rayjob_has_valid_pods_and_a_valid_command():
    spec = yaml.safe_load((DEPLOY / "rayjob.yaml").read_text())["spec"]
    cluster = spec["rayClusterSpec"]
    for group in cluster["headGroupSpec"], *cluster["workerGroupSpecs"]:
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}} | group["template"]
        kubernetes_validate.validate(pod, "1.32", strict=True)

    _, _, recipe, *overrides = shlex.split(spec["entrypoint"])
    settings = load_settings(recipe, parse_overrides(overrides))
    (workers,) = cluster["workerGroupSpecs"]
    gpus = workers["template"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]
    assert settings.workers.most == workers["replicas"] * int(gpus)
    assert cluster["rayVersion"] == metadata.version("ray")


def test_every_file_names_this_versions_image():
    for file in DEPLOY.iterdir():
        assert set(re.findall(r"kshot:([\d.]+)", file.read_text())) == {metadata.version("kshot")}
