"""The Kubernetes overlays, as kustomize builds them."""

import shutil
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from typer.main import get_command

from gemzsl.cli.main import app
from tests.fixtures.support import require_program

KUBERNETES_DIRECTORY = Path(__file__).parents[2] / "docker/kubernetes"


@pytest.fixture(scope="module", params=["base", "gpu"])
def built_overlay(request):
    """Return an overlay's name and its built resources by kind."""
    program = require_program(
        shutil.which("kustomize") or shutil.which("kubectl"), "kustomize or kubectl"
    )
    subcommand = "build" if Path(program).stem == "kustomize" else "kustomize"
    text = subprocess.check_output([program, subcommand, KUBERNETES_DIRECTORY / request.param])
    return request.param, {resource["kind"]: resource for resource in yaml.safe_load_all(text)}


@pytest.mark.parametrize("version", ["1.31", "1.37"])
def test_resources_match_kubernetes_schemas(built_overlay, version):
    resources = built_overlay[1]
    assert len(resources) == 5
    for resource in resources.values():
        kubernetes_validate.validate(resource, version, strict=True)
    invalid_resource = {**resources["Service"], "spec": {"port": []}}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(invalid_resource, version, strict=True)


def test_selectors_and_references_resolve(built_overlay):
    resources = built_overlay[1]
    deployment = resources["Deployment"]
    template = deployment["spec"]["template"]
    labels = template["metadata"]["labels"]
    assert resources["Service"]["spec"]["selector"] == labels
    assert resources["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == labels
    target = resources["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]
    assert target["name"] == deployment["metadata"]["name"]
    settings = template["spec"]["containers"][0]["envFrom"][0]["configMapRef"]
    assert settings["name"] == resources["ConfigMap"]["metadata"]["name"]


def test_pod_spec_matches_server(built_overlay, client):
    overlay, resources = built_overlay
    pod = resources["Deployment"]["spec"]["template"]["spec"]
    (container,), settings = pod["containers"], resources["ConfigMap"]["data"]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert client.get(container[probe]["httpGet"]["path"]).is_success
    known_variables = {option.envvar for option in get_command(app).commands["serve"].params}
    assert {*settings, *(variable["name"] for variable in container["env"])} <= known_variables
    assert pod["enableServiceLinks"] is False
    assert pod["terminationGracePeriodSeconds"] > float(settings["GEMZSL_DRAIN_SECONDS"]) + 27
    limits = container["resources"]["limits"]
    assert limits.keys() >= {"cpu", "memory"}
    gpu_settings = "nvidia.com/gpu" in limits, container["image"], settings.get("GEMZSL_DEVICE")
    assert (
        gpu_settings
        == {"base": (False, "gemzsl:cpu", None), "gpu": (True, "gemzsl:gpu", "cuda")}[overlay]
    )
