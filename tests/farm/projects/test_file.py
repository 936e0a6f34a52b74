"""clfarm.toml, and the one that `clfarm init` writes."""

import msgspec
import pytest

from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import InputError
from clfarm_farm.projects.project_file import load_project
from clfarm_farm.projects.selection import Selection
from tests.support.kernels import writes
from tests.support.user import User

POCL = Fingerprint({"module": "pocl", "device": "cpu"})
NVIDIA = Fingerprint({"module": "nvidia", "device": "H100"})
PROGRAM = '[[program]]\nsource = "kernels/*.cl"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "kernels/inc").mkdir(parents=True, exist_ok=True)
        (tmp_path / "kernels/blur.cl").write_text("kernel void blur() {}")
        (tmp_path / "kernels/sum.cl").write_text("kernel void sum() {}")
        (tmp_path / "clfarm.toml").write_bytes(text.encode(encoding))
        project = load_project(tmp_path / "clfarm.toml")
        project.check()
        return project

    return load


def test_lists_of_defines_multiply_into_named_variants(load):
    project = load(PROGRAM + 'defines = {TILE = [8, 16], T = ["float", "long long"], ON = true}')
    requests = {request.name: request for request in project.requests(POCL)}
    assert len({request.snapshot.id for request in requests.values()}) == 8
    options = requests["sum[TILE=16,T=long long]"].snapshot.program.options
    assert options == ("-DTILE=16", "-DT=long long", "-DON=1")


def test_a_number_is_defined_as_it_was_written(load):
    trial = '[[program.trial]]\nkernel = "blur"\nglobal_size = 1\ntolerance = 0.5\n'
    trial += "arguments = [{float = 2.5}]"
    blur, _ = load(PROGRAM + "defines = {E = 1e-5, F = 0.10}\n" + trial).requests(POCL)
    assert blur.snapshot.program.options == ("-DE=1e-5", "-DF=0.10")
    assert b'"value":2.5}],"tolerance":0.5' in msgspec.json.encode(blur.trials)


def test_a_device_gets_its_own_options_defines_and_expectations(load):
    project = load(
        PROGRAM + 'exclude = "**/sum.cl"\noptions = "-w"\ndefines = {N = 1}\n'
        'expect_failure = ["pocl"]\n'
        '[program.device.NVIDIA]\noptions = "-cl-nv-maxrregcount=32"\ndefines = {N = 2}\n'
        "[program.device.h200]\nskip = true\n"
    )
    (cpu,), (gpu,) = project.requests(POCL), project.requests(NVIDIA)
    assert (cpu.snapshot.program.options, cpu.expect_failure) == (("-w", "-DN=1"), True)
    assert gpu.snapshot.program.options == ("-w", "-cl-nv-maxrregcount=32", "-DN=2")
    assert not gpu.expect_failure
    assert project.requests(Fingerprint({"device": "NVIDIA H200"})) == []


def test_sizes_and_trials_of_a_kernel_go_to_the_source_that_has_it(load):
    blur, total = load(
        PROGRAM + 'local_sizes = [64]\nkernel.sum.local_sizes = ["16x16"]\n'
        '[[program.trial]]\nkernel = "blur"\nglobal_size = [8, 1]\n'
    ).requests(POCL)
    assert (blur.sizes.kernels, blur.trials[0].global_size) == ({}, (8, 1))
    assert (total.sizes.of("sum"), total.trials) == (((16, 16, 1),), ())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_means_the_same(load, encoding):
    text = "# café\r\n[[program]]\r\nsource = 'kernels\\*.cl'\r\ninclude = ['kernels\\inc']\r\n"
    assert load(text, encoding).requests(POCL) == load(PROGRAM).requests(POCL)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            PROGRAM + "local_size = [64]",
            "clfarm.toml, program 1: unknown key 'local_size'; did you mean 'local_sizes'",
        ),
        ("[[programs]]", "did you mean 'program'"),
        (
            PROGRAM + "device.pocl.define = {}",
            "program 1, device, pocl: unknown key 'define'; did you mean 'defines'",
        ),
        (PROGRAM + 'local_sizes = ["0"]', "local_sizes: '0' is not a local size"),
        (PROGRAM + "options = 3", "options holds 3; give text"),
        (PROGRAM + 'options = "-Xclang -load"', "program 1, options: option '-Xclang'"),
        (PROGRAM + "defines = {A = []}", "A is an empty list"),
        (PROGRAM + 'include = ["nowhere"]', "'nowhere' is not a folder"),
        ('[[program]]\nsource = "*.cll"', "matches no file"),
        ('[[program]]\nsource = "kernels\\sum.cl"', "write Windows paths"),
        ("[[program]]\nname = 'x'", "source is missing"),
        ("", "names no program"),
        (
            PROGRAM + "defines = {" + ", ".join(f"D{n} = [0, 1]" for n in range(40)) + "}",
            "over the limit of 10,000",
        ),
        (
            PROGRAM + '[[program.trial]]\nkernel = "k"\nglobal_size = 9\nlocal_size = 2',
            "not a multiple",
        ),
        (
            PROGRAM
            + '[[program.trial]]\nkernel = "k"\nglobal_size = 1\narguments = [{bufer = "int"}]',
            "did you mean 'buffer'",
        ),
    ],
    ids=lambda value: value[-24:],
)
def test_a_mistake_names_its_place_and_the_remedy(load, text, said):
    with pytest.raises(InputError) as caught:
        load(text)
    assert said in str(caught.value)


def test_init_finds_the_programs_and_their_header_folders(tmp_path):
    user = User(tmp_path)
    user.write(
        {
            "gpu code/k.cl": writes("V", '#include "v.h"\n#include "part.cl"\n'),
            "gpu code/part.cl": "kernel void part() {}\n",
            "notes.cl": "// for the kernels\n",
            "binary.cl": b"\0\1",
            "headers/v.h": "#define V 1\n",
            ".venv/lib/x.cl": writes(1),
        }
    )
    assert user.json("init")["sources"] == ["gpu code/k.cl"]
    (request,) = load_project(user.folder / "clfarm.toml").requests(POCL)
    assert set(request.snapshot.paths) == {"gpu code/k.cl", "gpu code/part.cl", "headers/v.h"}
    assert "already exists" in user.clfarm("init", status=2).stderr


def test_device_narrows_the_offline_targets_in_any_case(load):
    project = load(f'offline = ["AMD:gfx1030", "intel:dg2"]\n{PROGRAM}')
    assert Selection.of(project, ["amd"]).offline == ["AMD:gfx1030"]
