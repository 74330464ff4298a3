"""All that can be checked of `infra/` and the manual without a container engine. The CDN's file runs in test_s3.py."""

import json
import re
import shlex
import subprocess

import pytest
import yaml
from support.command import eventually
from support.servers import ROOT, fetch, free_port, tool

INFRA = ROOT / "infra"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def accepts(sotto):
    """Checks a command's flags against its help."""

    def check(command, *arguments):
        known = set(re.findall(r"--[a-z-]+", sotto.run(command, "--help").stdout.decode()))
        assert {word.split("=")[0] for word in arguments if word.startswith("--")} <= known, (command, arguments)

    return check


def kubernetes_objects(name):
    """The objects in a file of infra/kubernetes, by their kind."""
    return {item["kind"]: item for item in yaml.safe_load_all((INFRA / "kubernetes" / name).read_text())}


def test_the_compose_file_is_valid_and_its_flags_exist(accepts):
    compose = [tool("docker-compose"), "-f", INFRA / "compose.yaml", "--profile", "build"]
    services = json.loads(subprocess.check_output([*compose, "config", "--format", "json"]))["services"]
    accepts(*services["daemon"]["command"])
    accepts(*services["build"]["entrypoint"][1:])
    template = (INFRA / "cdn/sotto.conf.template").read_text()
    assert set(re.findall(r"\$\{(\w+)}", template)) == set(services["cdn"]["environment"])


def test_the_images_variables_are_flags(sotto):
    text = (INFRA / "Dockerfile").read_text()
    instructions = {
        line.split()[0] for line in text.replace("\\\n", "").splitlines() if line and not line.startswith("#")
    }
    assert instructions <= {"FROM", "WORKDIR", "COPY", "RUN", "USER", "ENV", "EXPOSE", "ENTRYPOINT", "CMD"}
    assert set(re.findall(r"--from=(\w+)", text)) <= set(re.findall(r" AS (\w+)", text))
    help_text = sotto.run("serve", "--help").stdout.decode()
    assert set(re.findall(r"SOTTO_\w+", text)) <= set(re.findall(r"SOTTO_\w+", help_text))


def test_the_daemons_manifest_fits_the_daemon(sotto, accepts):
    pod = kubernetes_objects("daemon.yaml")["Deployment"]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    accepts(*container["args"])
    assert {mount["name"] for mount in container["volumeMounts"]} == {volume["name"] for volume in pod["volumes"]}
    sotto.build(sotto.write(k=["a"], v=["1"]))
    with sotto.serve() as server:
        for probe in "readinessProbe", "livenessProbe":
            assert fetch(server.metrics_port, container[probe]["httpGet"]["path"]).status == 200


def test_the_nightly_builds_flags_exist(accepts):
    job = yaml.safe_load(kubernetes_objects("build.yaml")["ConfigMap"]["data"]["rayjob.yaml"])
    for command in job["spec"]["entrypoint"].split("&&"):
        accepts(*shlex.split(command)[1:])


def test_every_alert_is_valid_uses_real_metrics_and_is_in_the_runbook(sotto):
    file = INFRA / "prometheus/alerts.yaml"
    (sotto.folder / "prometheus.yml").write_text(f"rule_files: [{file}]")
    port = free_port()
    with subprocess.Popen(
        [tool("prometheus"), f"--web.listen-address=127.0.0.1:{port}"], cwd=sotto.folder
    ) as prometheus:
        try:
            eventually(lambda: prometheus.poll() or ((reply := fetch(port, "/-/ready")) and reply.status == 200))
            assert b"SottoDown" in fetch(port, "/api/v1/rules").body
        finally:
            prometheus.terminate()
    sotto.build(sotto.write(k=["a"], v=["1"]))
    with sotto.serve() as server:
        sotto.fails("get", "a", "--server", server, "--table", "other")
        real = set(re.findall(r"^sotto_\w+", fetch(server.metrics_port, "/metrics").body.decode(), re.MULTILINE))
    runbook = (ROOT / "docs/operating.md").read_text()
    for rule in yaml.safe_load(file.read_text())["groups"][0]["rules"]:
        assert set(re.findall(r"sotto_\w+", rule["expr"])) <= real and rule["alert"] in runbook


def test_the_release_workflow_is_valid():
    subprocess.run([tool("actionlint"), ROOT / ".github/workflows/release.yml"], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_commands_and_links_exist(page, accepts):
    text = page.read_text().replace("\\\n", " ")
    for command in re.findall(r"(?:^|`)sotto ([a-z]+ [^`\n#]*)", text, re.MULTILINE):
        accepts(*command.replace("[", " ").replace("]", " ").split())
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in {heading.lower().replace("`", "").replace(" ", "-") for heading in headings}
