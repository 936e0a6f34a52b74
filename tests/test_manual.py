"""The manual keeps up with the product."""

import re
from pathlib import Path
from typing import get_args

import pytest
import typer

import clfarm
from clfarm import settings
from clfarm.binaries.lookup_log import MissKind
from clfarm.devices import drivers
from clfarm_cli.app import assemble
from clfarm_farm.projects.project_file import load_project

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def commands(group=None, path=()):
    for name, command in (group or typer.main.get_command(assemble())).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


@pytest.mark.parametrize(("name", "command"), dict(commands()).items(), ids=lambda v: str(v)[:14])
def test_every_flag_has_help_and_is_in_the_manual(name, command, capsys):
    with pytest.raises(SystemExit, match="0"):
        assemble(name.split()[0])([*name.split(), "--help"], prog_name="clfarm")
    assert f"Usage: clfarm {name}" in capsys.readouterr().out
    flags = [option for option in command.params if option.opts[0].startswith("-")]
    assert [o.opts for o in flags if not o.help or o.opts[0] not in MANUAL] == []


def test_the_list_of_commands_cuts_no_summary_short(capsys):
    with pytest.raises(SystemExit, match="0"):
        assemble()(["--help"], prog_name="clfarm", terminal_width=78)
    assert "..." not in capsys.readouterr().out.split("Commands:")[1]


def test_every_setting_driver_variable_and_public_name_is_in_the_manual():
    names = [f"CLFARM_{key.upper()}" for key in settings.KEYS] + clfarm.__all__
    names += [name for one in drivers.ALL for name in one.code_variables + one.gpu_variables]
    assert [name for name in names if f"`{name}" not in MANUAL] == []


def test_every_kind_of_miss_has_a_remedy():
    rows = re.findall(r"(?m)^\| `([a-z-]+)` \| .+ \| .+ \|$", (ROOT / "docs/misses.md").read_text())
    assert sorted(rows) == sorted(get_args(MissKind))


def test_the_readme_lists_every_page():
    contents = (ROOT / "README.md").read_text().partition("## Manual")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in contents] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_project_files_of_the_manual_are_valid(tmp_path):
    (tmp_path / "kernels/inc").mkdir(parents=True)
    for name in ("kernels/k.cl", "scale.cl"):
        (tmp_path / name).write_text("kernel void scale() {}")
    examples = re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/project-file.md").read_text())
    assert examples
    for text in examples:
        (tmp_path / "clfarm.toml").write_text(text)
        load_project(tmp_path / "clfarm.toml").check()


def test_the_example_workflow_needs_no_variable_that_a_fork_lacks():
    workflow = (ROOT / "examples/github-actions.yml").read_text()
    assert "${{ vars." not in workflow
    assert re.search(r"(?m)^  CLFARM_PACKAGE: [^$]+$", workflow)
