"""Options, and mistakes that are caught before Spark starts."""

import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from acu_spark import __version__, cli
from acu_spark.settings import flag, options
from acu_spark.settings.commands import COMMANDS, REQUIRED
from acu_spark.spark import jvm, submit

ROOT = Path(__file__).parents[1]


def test_an_option_beats_the_file_which_beats_the_default(tmp_path):
    (config := tmp_path / "a.toml").write_text(
        "seed = 3\ntop = 5\nneighbors = 9\n[condense]\nneighbors = 7\ncore-size = 40\n"
    )
    _, settings = cli.parse(["condense", "--config", str(config), "--seed", "4"])
    assert (settings.seed, settings.neighbors, settings.core_size, settings.method) == (
        4,
        7,
        40,
        "rank",
    )
    assert cli.parse(["recommend", "--config", str(ROOT / "conf/acu-spark.toml")])[1].top == 20


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("select-core", "needs --ratings"),
        ("select-core --ratings gone.csv", "gone.csv does not exist"),
        ("select-core --ratings a.csv --core-size 1.5", "--core-size must be a share"),
        ("select-core --ratings a.csv --neighbors 5000", "from 1 to 1,000"),
        ("select-core --ratings a.csv --output a.csv", "is a file"),
        ("select-core --ratings a.csv --encoding klingon", "an encoding such as"),
        ("select-core --ratings a.csv --method trust", "needs the links"),
        ("select-core --acus 3", "unrecognized arguments"),
        ("train-acu --ratings a.csv --core .", "holds no finished run"),
        ("recommend --model gone", "holds no finished run"),
        ("condense --config bad.toml", "Did you mean 'seed'"),
        ("condense --config a.csv", "cannot be read"),
    ],
)
def test_mistakes_get_one_sentence_before_spark_starts(tmp_path, monkeypatch, words, reason):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "acu_spark.spark.session", None)
    Path("a.csv").write_text("user,item\n1,2\n")
    Path("bad.toml").write_text("sed = 1")
    with pytest.raises(SystemExit, match=reason) as stopped:
        cli.main(words.split())
    assert "\n" not in stopped.value.code


def test_the_sample_never_replaces_real_results(model):
    with pytest.raises(SystemExit, match="built-in sample would replace"):
        cli.main(["condense", "--output", str(model)])


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_a_job(command):
    shown = subprocess.check_output(
        [sys.executable, ROOT / f"jobs/{command.replace('-', '_')}.py", "--help"], text=True
    )
    assert shown.startswith(f"usage: acu-spark {command} ")


def test_sparks_options_pass_through_and_the_package_is_shipped(tmp_path):
    options, job = submit.split(
        ["--conf", "a.b=c=d", "jobs/x.py", "--acus", "3", "--master=yarn", "--py-files", "mine.zip"]
    )
    assert job == ["jobs/x.py", "--acus", "3"]
    options, environment = submit.complete(options, str(tmp_path))
    assert options[-3:] == [
        ("--conf", "a.b=c=d"),
        ("--master", "yarn"),
        ("--py-files", f"mine.zip,{tmp_path}/acu_spark.zip"),
    ]
    assert "acu_spark/device/cpu.py" in zipfile.ZipFile(tmp_path / "acu_spark.zip").namelist()
    assert not any("spark.master" in value for _, value in options)
    assert "PYSPARK_PYTHON" not in environment


def test_local_defaults_give_way_to_the_users_settings(tmp_path):
    options, environment = submit.complete([("--conf", "spark.driver.memory=7g")], str(tmp_path))
    assert [value for _, value in options if "memory" in value] == ["spark.driver.memory=7g"]
    assert any(value.startswith("spark.master=local[") for _, value in options)
    assert environment["SPARK_LOCAL_IP"] == "127.0.0.1"


def test_the_readmes_command_runs_the_sample_quietly(tmp_path):
    program = [sys.executable, "-m", "acu_spark.spark.submit", ROOT / "jobs/condense.py"]
    shown = subprocess.check_output(program, cwd=tmp_path, stderr=subprocess.STDOUT, text=True)
    assert "synthetic" in shown
    assert "Input: 3,000 users" in shown
    assert not any(noise in shown for noise in ("WARN", "INFO", "Warning"))
    assert [path.name for path in tmp_path.iterdir()] == ["output"]
    assert (tmp_path / "output/report.html").exists()


@pytest.mark.parametrize(
    ("options", "environment", "ours"),
    [
        ([], "", True),
        ([], "-XX:+UseSerialGC", False),
        ([("--driver-java-options", "-XX:+UseG1GC")], "", False),
        ([("--conf", "spark.driver.extraJavaOptions=-XX:+UseZGC")], "", False),
    ],
)
def test_a_users_garbage_collector_is_the_only_one(
    options, environment, ours, tmp_path, monkeypatch
):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", environment)
    completed, _ = submit.complete(options, str(tmp_path))
    assert any("UseParallelGC" in value for _, value in completed) == ours


def test_every_module_imports_from_a_zip_with_a_relative_path(tmp_path):
    """That is how executors get the package, and any module's functions may be sent to them."""
    submit.pack(str(tmp_path))
    program = (
        "import sys; sys.path.insert(0, 'acu_spark.zip'); import acu_spark, pkgutil\n"
        "assert acu_spark.__file__.startswith('acu_spark.zip')\n"
        "for one in pkgutil.walk_packages(acu_spark.__path__, 'acu_spark.'):\n"
        "    if not one.name.endswith(('__main__', 'device.gpu')): __import__(one.name)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_only_a_job_on_a_small_file_goes_without_the_optimising_compiler(tmp_path):
    (tmp_path / "small").mkdir()
    (tmp_path / "small/ratings.csv").write_text("user,item\n1,2\n")
    with open(tmp_path / "large.csv", "wb") as file:
        file.truncate(1 << 25)
    inputs = {"small": True, "small/ratings.csv": True, "large.csv": False, ".": False, "*": False}
    for name, short in inputs.items():
        completed, _ = submit.complete([], str(tmp_path), f"{tmp_path}/{name}")
        assert any("TieredStopAtLevel" in value for _, value in completed) == short


def test_a_job_on_a_small_file_has_as_much_room_for_compiled_code_as_any(tmp_path):
    def code_cache(options):
        java = f"{os.environ['JAVA_HOME']}/bin/java" if "JAVA_HOME" in os.environ else "java"
        words = [java, *shlex.split(options), "-XX:+PrintFlagsFinal", "-version"]
        flags = subprocess.run(words, capture_output=True, text=True, check=True).stdout
        return int(re.search(r"ReservedCodeCacheSize += (\d+)", flags)[1])

    (tmp_path / "ratings.csv").write_text("user,item\n1,2\n")
    assert code_cache(jvm.options([], str(tmp_path))) >= code_cache("")


@pytest.mark.parametrize("words", [["--ratings", "a=b.csv"], ["--ratings=a=b.csv"]])
def test_the_ratings_are_found_in_either_spelling(words):
    assert submit.named_ratings(["jobs/condense.py", "--acus=3", *words]) == "a=b.csv"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_each_option_once_with_the_needed_ones_first(command, capsys):
    with pytest.raises(SystemExit):
        cli.main([command, "--help"])
    shown = capsys.readouterr().out
    names = re.findall(r"(?m)^  (--[a-z-]+|QUERY)", shown)
    expected = ["QUERY" if name == "query" else flag(name) for name in options(command)]
    assert sorted(names) == sorted([*expected, "--config", "--version"])
    needed = list(map(flag, REQUIRED.get(command, ())))
    assert names[: len(needed)] == needed
    assert re.search(r"(?m)^(\S.*):$", shown)[1] == "common options"


def test_the_version(capsys):
    with pytest.raises(SystemExit):
        cli.main(["--version"])
    assert capsys.readouterr().out == f"acu-spark {__version__}\n"
