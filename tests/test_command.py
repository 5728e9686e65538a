"""The command line as a new user meets it, and the package as it is installed."""

import ast
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.helpers import DEMO_CORPUS
from tfaudio_input import HParams, Records
from tfaudio_input.cli.main import main

ROOT = Path(__file__).parent.parent
STAGES = ["errors", "display", "longarray", "machine_code", "padding", "spreadsheet", "textfile", "settings"]
STAGES += ["corpus", "audio", "features", "text", "records"]
STAGES += ["conversion", "plan", "batch", "transforms", "delivery", "datasets", "layers"]
STAGES += ["report", "cli", "__main__"]


def tfaudio(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    return ended.value.code, *capsys.readouterr()


def test_help_lists_the_commands_and_every_setting(capsys):
    status, out, _ = tfaudio(capsys, "--help")
    assert (status, "add-fields" in out) == (0, True)
    _, out, _ = tfaudio(capsys, "convert", "--help")
    assert [name for name in HParams().to_dict() if f"--{name}\n" not in out] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["covert"], "Did you mean 'convert'"),
        (["convert", "--num_mel=3"], "Did you mean 'num_mels'"),
        (["convert", "--num_mels=many"], "num_mels='many' is not valid"),
        (["convert", "--workers=many"], "workers"),
        (["convert", "--corpus=here"], "--out is missing"),
        (["convert", "--corpus=nowhere", "--out=out"], "nowhere"),
        (["convert", "--corpus=.", "--out=out", "--hparams=tacotron"], "Did you mean 'tacotron2'"),
        (["convert", "--corpus=.", "--out=out", '--transforms=[{"type": "Nois"}]'], "Did you mean 'Noise'"),
        (["verify"], "Usage: tfaudio verify DIR"),
        (["verify", "nowhere"], "no records"),
        (["describe", "nowhere"], "no records"),
        (["add-fields", "nowhere", "--table=missing.csv"], "missing.csv"),
    ],
)
def test_a_mistake_gives_one_message(capsys, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, out, err = tfaudio(capsys, *arguments)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_the_tool_takes_the_flags_of_convert(tmp_path):
    flags = [f"--corpus={DEMO_CORPUS}", "--out", tmp_path, "--hparams=whisper", "--num_mels=64"]
    done = subprocess.run(
        [sys.executable, ROOT / "tools" / "make_tfrecords.py", *flags], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert Records(tmp_path).schema["mel_targets"].shape == (None, 64)


def test_the_demo_runs_quietly_from_a_wheel(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__"))
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"tfaudio_input"}
        files = {path.relative_to(source).as_posix() for path in source.glob("tfaudio_input/**/*.*")}
        assert files <= set(wheel.namelist())
    demo = [sys.executable, "-m", "tfaudio_input", "demo"]
    done = subprocess.run(demo, cwd=tmp_path / "installed", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    losses = [float(line.split()[-1]) for line in done.stdout.splitlines() if "validation loss" in line]
    assert losses[-1] < losses[0]


def test_imports_point_only_to_earlier_stages():
    for path in (ROOT / "tfaudio_input").rglob("*.py"):
        stage = path.relative_to(ROOT / "tfaudio_input").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("tfaudio_input."):
                assert STAGES.index(node.module.split(".")[1]) <= STAGES.index(stage), f"{path} imports {node.module}"
