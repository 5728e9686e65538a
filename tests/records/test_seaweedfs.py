"""Records on a real SeaweedFS, which these tests start on loopback. Its replies differ from moto's and Amazon's."""

import contextlib
import json
import shutil
import socket
import subprocess
import tempfile
import time

import fsspec
import pytest

from tests.conversion.support import COMMAND, WAVES, WAVES_FLAGS, contents, make_corpus, wait_until
from tests.conversion.test_append import grow
from tests.records.s3 import s3_clients_use
from tfaudio_input import Records, TFAudioError, add_fields, convert, verify, write_records

pytest.importorskip("s3fs")
pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS's command, weed")
HOST = "127.0.0.1"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        command = ["weed", "server", "-s3", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-volume.max=32", "-s3.port.iceberg=0"]
        command += [f"-{part}.localSocket={folder}/{part}.sock" for part in ("filer", "s3")]
        command += [f"-{name}={port}" for name, port in ports.items()]
        with (
            s3_clients_use(ports["s3.port"], tmp_path_factory.mktemp("aws")),
            subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server,
        ):
            try:
                wait_until(lambda: server.poll() is not None or is_listening(ports["s3.port"]))
                assert server.poll() is None
                client = fsspec.filesystem("s3", use_listings_cache=False)
                client.mkdir("bucket")
                yield client
            finally:
                server.kill()


def objects(s3, url):
    keys = [key for key in s3.find(url) if not key.endswith("/.stamps")]
    return {key.removeprefix(f"{url[5:]}/"): s3.cat_file(key) for key in keys}


def test_a_killed_writer_is_taken_over(s3, tmp_path):
    url, corpus = "s3://bucket/killed", make_corpus(tmp_path / "corpus", 40)
    with subprocess.Popen([*COMMAND, "convert", f"--corpus={corpus}", f"--out={url}", *WAVES_FLAGS]) as run:
        try:
            wait_until(lambda: s3.exists(f"{url}/shard-00001.tfr"))
        finally:
            run.kill()
    assert s3.exists(f"{url}/.lock")
    assert convert(corpus, url, WAVES).kept_shards >= 1
    convert(corpus, tmp_path / "local", WAVES)
    for folder in (url, tmp_path / "local"):
        add_fields(folder, {"u001": {"score": 1.5}})
    assert objects(s3, url) == contents(tmp_path / "local")
    assert (Records(url)["u001"]["score"], verify(url)) == (1.5, [])


def test_a_killed_append_is_finished_and_then_copied(s3, tmp_path):
    url, corpus = "s3://bucket/grown", make_corpus(tmp_path / "corpus")
    for folder in (url, tmp_path / "local"):
        convert(corpus, folder, WAVES)
    running = Records(url)
    with subprocess.Popen(
        [*COMMAND, "convert", f"--corpus={grow(corpus, range(6, 40))}", f"--out={url}", "--append"]
    ) as run:
        try:
            wait_until(lambda: s3.exists(f"{url}/.work/shard-00004.g1.tfr"))
        finally:
            run.kill()
    assert len(Records(url)) == 6
    assert convert(corpus, url, append=True).kept_shards >= 1
    convert(corpus, tmp_path / "local", append=True)
    assert objects(s3, url) == contents(tmp_path / "local")
    assert running[5]["text"] == "Clip 5."
    assert convert(url, tmp_path / "copy", format="records").records == 40


def test_another_machines_lease_holds_until_it_runs_out(s3):
    url, lease = "s3://bucket/leased", {"token": "theirs", "host": "elsewhere", "pid": 1}
    s3.pipe_file(f"{url}/.lock", json.dumps({**lease, "time": time.time()}).encode())
    with pytest.raises(TFAudioError, match="Another process is writing"):
        write_records([{}], url)
    s3.pipe_file(f"{url}/.lock", json.dumps({**lease, "time": time.time() - 61}).encode())
    assert write_records([{}], url).records == 1


@pytest.mark.parametrize("name", [".lock", ".work", ".work/notes.txt", "rejected.tsv"])
def test_a_users_object_is_left_alone(s3, tmp_path, name):
    url = f"s3://bucket/{tmp_path.name}"
    s3.pipe_file(f"{url}/{name}", b"mine")
    with pytest.raises(TFAudioError, match="is not part of any records"):
        write_records([{}], url)
    assert objects(s3, url) == {name: b"mine"}
