"""Scripts and applications that were written for a release find all that they use."""

import inspect
import json

import clfarm
from tests.compatibility.versions import TODAY

LIST_COMMANDS = """
import json, typer
from clfarm_cli.app import assemble

def describe(command, path):
    yield path
    for flag in command.context_settings.get("help_option_names", ()):
        yield f"{path} {flag}"
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    for position, argument in enumerate(arguments):
        yield f"{path} argument {position}"
        if argument.nargs == -1:
            yield f"{path} argument {position} repeats"
    for option in (one for one in command.params if one not in arguments):
        variables = [option.envvar] if isinstance(option.envvar, str) else option.envvar or []
        for flag in (*option.opts, *option.secondary_opts):
            yield f"{path} {flag} takes {'no' if option.is_flag else 'a'} value"
            yield from (f"{path} {flag} reads {variable}" for variable in variables)
            if option.multiple:
                yield f"{path} {flag} repeats"
    for name, below in getattr(command, "commands", {}).items():
        yield from describe(below, f"{path} {name}")

def required(command, path):
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    yield path, [
        arguments.index(one) if one in arguments else one.opts[0]
        for one in command.params
        if one.required
    ]
    for name, below in getattr(command, "commands", {}).items():
        yield from required(below, f"{path} {name}")

root = typer.main.get_command(assemble())
print(json.dumps([list(describe(root, "clfarm")), dict(required(root, "clfarm"))]))
"""

LIST_API = """
import inspect, json, clfarm

def parameters(function):
    return [
        [one.name, one.kind.name, None if one.default is one.empty else repr(one.default)]
        for one in inspect.signature(function).parameters.values()
    ]

functions = [name for name in clfarm.__all__ if inspect.isfunction(getattr(clfarm, name))]
print(json.dumps({
    "names": clfarm.__all__,
    "parameters": {name: parameters(getattr(clfarm, name)) for name in [*functions, "Lookup"]},
}))
"""

USE_RESULTS = """
import json, pathlib, pyopencl, clfarm

steps = []
(done,) = clfarm.install(
    pathlib.Path("clfarm.lock"), mirror="site", dest="binaries", all_devices=True, require=True,
    progress=lambda done, total: steps.append([done, total]),
)
context = pyopencl.Context(pyopencl.get_platforms()[0].get_devices())
program = clfarm.build(context=context, source=pathlib.Path("k.cl"), options="-I inc -DFACTOR=6")
assert isinstance(done, clfarm.Installation) and isinstance(program, pyopencl.Program)
try:
    clfarm.build(context, "kernel void other() {}")
except clfarm.NotPrebuiltError as error:
    assert isinstance(error, clfarm.ClfarmError)
first, second = clfarm.lookups()
assert isinstance(first, clfarm.Lookup)
name, hit, reason, device, program_id, seconds_saved, expected_failure = first
documented = "installed present expected_failures missing unfinished seconds_saved".split()
print(json.dumps({
    "steps": steps,
    "installation": {attribute: getattr(done, attribute) for attribute in documented},
    "fingerprint": [done.fingerprint.id, done.fingerprint.device, done.fingerprint.fields],
    "unpacked": [name, hit, reason, device, program_id, seconds_saved, expected_failure],
    "named": first._asdict(),
    "hits": [first.hit, second.hit],
}))
"""


def printed_by(version, code, folder):
    return json.loads(version.user(folder).python(code).stdout)


def keys(value, path):
    """The path of every key, at any depth. The items of a list share one path."""
    if isinstance(value, list):
        return {key for item in value for key in keys(item, f"{path}[]")}
    if isinstance(value, dict):
        paths = {f"{path}.{name}": item for name, item in value.items()}
        return {*paths, *(key for below, item in paths.items() for key in keys(item, below))}
    return set()


def test_every_released_command_flag_and_flag_variable_still_exists(released, tmp_path):
    offered_before, required_before = printed_by(released, LIST_COMMANDS, tmp_path)
    offered, required = printed_by(TODAY, LIST_COMMANDS, tmp_path)
    assert "clfarm submit -D repeats" in offered_before
    assert "clfarm nightly add --git reads CLFARM_GIT" in offered_before
    assert sorted({*offered_before} - {*offered}) == []
    for command, before in required_before.items():
        assert {*required[command]} <= {*before}, f"{command} requires more than it did"


def test_every_released_json_key_is_still_printed(released, old, new, tmp_path):
    offered, _ = printed_by(released, LIST_COMMANDS, tmp_path)
    with_json = {line.partition(" --json")[0] for line in offered if " --json " in line}
    ran = [f"clfarm {label} " for label in old.printed]
    assert [c for c in with_json if not any(one.startswith(f"{c} ") for one in ran)] == []

    before, now = keys(old.printed, "clfarm"), keys(new.printed, "clfarm")
    assert "clfarm.submit.builds[].trials[].outputs[].sha256" in before
    assert sorted(before - now) == []


def test_the_python_api_accepts_every_released_call(released, tmp_path):
    api = printed_by(released, LIST_API, tmp_path)
    assert [name for name in api["names"] if name not in clfarm.__all__] == []
    assert all(hasattr(clfarm, name) for name in api["names"])
    assert {"build", "install", "enable", "lookups"} <= api["parameters"].keys()
    for function, parameters in api["parameters"].items():
        signature = inspect.signature(getattr(clfarm, function))
        positional = [name for name, kind, _ in parameters if kind != "KEYWORD_ONLY"]
        defaults = {name: default for name, _, default in parameters if default is not None}

        assert signature.bind_partial(*positional).arguments == {n: n for n in positional}
        signature.bind(**{name: None for name, _, _ in parameters})
        signature.bind(**{name: None for name, _, _ in parameters if name not in defaults})
        assert {name: repr(signature.parameters[name].default) for name in defaults} == defaults


def test_lookups_and_installations_hold_what_they_did(released, old, tmp_path):
    def results(version):
        user = version.user(tmp_path / version.name)
        old.copy(user, "k.cl", "inc", "site", "clfarm.lock")
        env = {"CLFARM_PATH": str(user.folder / "binaries"), "CLFARM_REQUIRE_PREBUILT": "1"}
        return json.loads(user.python(USE_RESULTS, env=env).stdout)

    before = results(released)
    assert (before["installation"]["installed"], before["hits"]) == (["k"], [True, False])
    assert results(TODAY) == before
