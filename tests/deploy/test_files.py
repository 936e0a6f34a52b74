import re
import shutil
import stat
import subprocess
import tomllib

import pytest

SECRETS = (
    "FARM_REDIS_PASSWORD",
    "FARM_KEY_ID",
    "FARM_SECRET_KEY",
    "GARAGE_RPC_SECRET",
    "GARAGE_ADMIN_TOKEN",
)


@pytest.fixture
def make_env(pytestconfig):
    def run(folder, *arguments):
        command = [pytestconfig.rootpath / "deploy/make-env", *arguments]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    return run


def published(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    return {(port["host_ip"], port["target"]) for port in ports}


def test_gpu_workers_start_only_with_their_profiles(services):
    plain = services().keys()
    assert plain == {"redis", "garage", "bucket", "scheduler", "server", "worker-cpu"}
    for vendor in ("nvidia", "amd", "intel"):
        assert services("--profile", vendor).keys() - plain == {f"worker-{vendor}"}


def test_ports_are_on_loopback_unless_an_address_is_given(services, project, make_env):
    assert published(services()) == {("127.0.0.1", port) for port in (6379, 3900, 8470)}
    for name in (".env", "farm.env"):
        (project / name).unlink()
    make_env(project, "192.0.2.7")
    assert published(services()) == {("192.0.2.7", port) for port in (6379, 3900, 8470)}


def test_the_server_can_be_published_while_redis_and_garage_are_not(services, project):
    with (project / ".env").open("a") as file:
        file.write("FARM_SERVER_LISTEN=192.0.2.7\n")
    assert published(services()) == {("127.0.0.1", 6379), ("127.0.0.1", 3900), ("192.0.2.7", 8470)}


def test_only_the_scheduler_can_sign_and_publish(services, project):
    with (project / ".env").open("a") as file:
        file.write("FARM_SIGNING_KEY=for-releases\nFARM_PUBLISH_SECRET_ACCESS_KEY=for-releases\n")
    described = services("--profile", "*")
    assert [name for name in described if "for-releases" in str(described[name])] == ["scheduler"]


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(secret, services, project):
    file = project / ".env"
    file.write_text(re.sub(f"{secret}=.*", "", file.read_text()))
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        services()
    assert re.search(f"{secret}.*run deploy/make-env", refusal.value.stderr)


def test_secrets_stay_off_command_lines_and_the_admin_token_from_workers(services, project):
    values = dict(line.split("=") for line in (project / ".env").read_text().splitlines())
    for name, service in services("--profile", "*").items():
        commands = str([service["command"], service.get("healthcheck")])
        assert [secret for secret in SECRETS if values[secret] in commands] == []
        assert (values["GARAGE_ADMIN_TOKEN"] in str(service)) == (name in ("garage", "bucket"))


def test_every_service_is_pinned_checked_and_not_root(services, pytestconfig):
    dockerfile = (pytestconfig.rootpath / "Dockerfile").read_text()
    stages = {stage.split()[2]: stage for stage in dockerfile.split("\nFROM ")[1:]}
    images = re.findall(r"(?m)^(?:FROM |ARG BASE=)([^$\s]+)", dockerfile)
    for name, service in services("--profile", "*").items():
        if build := service.get("build"):
            user = re.findall(r"\nUSER (\w+)", stages[build["target"]])[-1]
            images += filter(None, [build.get("args", {}).get("BASE")])
        else:
            user = service["user"]
            images.append(service["image"])
        assert user not in ("root", "0")
        assert service["cap_drop"] == ["ALL"]
        assert ("healthcheck" in service) == (name != "bucket")
    assert [image for image in images if not re.search(r":v?\d+\.\d+", image)] == []


def test_an_image_gets_what_the_package_is_built_from_and_no_secrets(pytestconfig):
    rules = (pytestconfig.rootpath / ".dockerignore").read_text().splitlines()
    allowed = {rule[1:] for rule in rules if rule.startswith("!")}
    package = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())
    wheel = package["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {package["project"]["readme"], *package["project"]["license-files"], "pyproject.toml"}
    needed |= {path.split("/")[0] for path in wheel["packages"]}
    needed |= {hook.get("path", "hatch_build.py") for hook in wheel["hooks"].values()}
    assert "*" in rules
    assert allowed == needed | {"deploy/garage.toml", "deploy/*.py"}


def test_secrets_are_private_and_never_replaced(project, make_env):
    files = [project / ".env", project / "farm.env"]
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    before = [file.read_text() for file in files]
    again = make_env(project)
    assert (again.returncode, ".env exists" in again.stderr) == (2, True)
    assert [file.read_text() for file in files] == before


@pytest.mark.parametrize("address", ["0.0.0.0", "farm.example", "10.1"])
def test_an_address_that_would_not_do_writes_nothing(address, tmp_path, make_env):
    folder = tmp_path / "empty"
    folder.mkdir()
    assert make_env(folder, address).returncode == 2
    assert list(folder.iterdir()) == []


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("name", ["clfarm-worker.service", "clfarm-server.service"])
def test_systemd_accepts_the_unit(name, tmp_path, pytestconfig):
    text = (pytestconfig.rootpath / "deploy" / name).read_text()
    unit = tmp_path / name
    unit.write_text(text.replace("/opt/clfarm/bin/clfarm", shutil.which("true")))
    verdict = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verdict.returncode, unit.name in verdict.stderr) == (0, False), verdict.stderr
