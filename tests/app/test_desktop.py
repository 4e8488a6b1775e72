import configparser
import shutil
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

from runglass.app.workspace import SUFFIX
from tests.support.cli import runglass

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="launchers are for Linux")


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    return tmp_path / "XDG_DATA_HOME"


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_install_twice_and_remove(data):
    assert runglass("install-desktop").status == runglass("install-desktop").status == 0
    launcher = configparser.ConfigParser(interpolation=None)
    launcher.read(data / "applications/runglass.desktop")
    entry = launcher["Desktop Entry"]
    assert (data / f"icons/hicolor/scalable/apps/{entry['Icon']}.svg").is_file()
    types = ElementTree.parse(data / "mime/packages/runglass.xml").getroot()
    assert {kind.get("type") for kind in types} < set(entry["MimeType"].split(";"))
    assert f"*{SUFFIX}" in {glob.get("pattern") for glob in types.iterfind(".//{*}glob")}
    command = entry["Exec"].replace("%F", "--version")
    assert subprocess.check_output(command, shell=True).startswith(b"runglass ")

    (data / "applications/other.desktop").touch()
    assert runglass("install-desktop", "--remove").out.count("removed") == 3
    assert not list(data.rglob("*runglass*"))
    assert (data / "applications/other.desktop").exists()
    assert runglass("install-desktop", "--remove").out == "nothing was installed\n"


@pytest.mark.skipif(not shutil.which("gio"), reason="needs GLib's launcher")
def test_the_desktop_starts_a_frozen_app_at_an_awkward_path(data, tmp_path, monkeypatch):
    seen = tmp_path / "arguments"
    program = script(tmp_path / 'my "apps" $HOME \\ `x`' / "runglass", f'echo "$#:$1" > {seen}')
    monkeypatch.setattr(sys, "executable", str(program))
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert runglass("install-desktop").status == 0
    launcher = data / "applications/runglass.desktop"
    subprocess.run(["gio", "launch", launcher, tmp_path / "a run"], check=True)
    deadline = time.monotonic() + 20
    while not (seen.exists() and seen.read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert seen.read_text() == f"1:{tmp_path}/a run\n"


def test_folders_still_open_in_the_file_manager(data, tmp_path, monkeypatch):
    """On this desktop, a new launcher takes over every type that it lists."""
    launcher, chosen = data / "applications/runglass.desktop", tmp_path / "chosen"
    query = f"[ -e {launcher} ] && echo runglass.desktop || echo files.desktop"
    script(
        tmp_path / "bin/xdg-mime",
        f'if [ $1 = query ]; then {query}; else echo "$@" >> {chosen}; fi',
    )
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert runglass("install-desktop").status == 0
    assert "default files.desktop inode/directory" in chosen.read_text().splitlines()


def test_a_data_folder_that_cannot_be_written(data):
    data.touch()
    outcome = runglass("install-desktop")
    assert outcome.status == 1 and "runglass.desktop: cannot be written" in outcome.err


def test_other_systems_are_told_so(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    outcome = runglass("install-desktop")
    assert outcome.status == 1 and "is for Linux" in outcome.err
