"""Records on an S3 server that these tests start on loopback."""

import contextlib
import itertools
import json
import logging
import pickle
import socket
import subprocess
import sys
import threading
import time
from functools import partial

import fsspec
import pytest

from tests.conversion.support import WAVES, WAVES_FLAGS, contents, make_corpus, tfaudio, wait_until, write_wav
from tests.conversion.test_faults import view
from tests.helpers import take, tts_hp, write_tts
from tests.records.s3 import s3_clients_use
from tfaudio_input import HParams, Records, TFAudioError, TFDataSet, add_fields, convert, reindex, verify, write_records
from tfaudio_input.conversion.shards import write_shard
from tfaudio_input.conversion.transaction import open_transaction
from tfaudio_input.records import lock, storage

pytest.importorskip("s3fs")
moto_server = pytest.importorskip("moto.server")
serving = pytest.importorskip("werkzeug.serving")
BUCKETS = (f"bucket-{number}" for number in itertools.count())
LASTING, PASSING = ("400 Bad Request", "Broken"), ("503 Service Unavailable", "SlowDown")


class Server:
    """moto, with a log of requests and a way to fail some."""

    def __init__(self):
        self.app = moto_server.create_backend_app("s3")
        self.requests = []
        self.fails = lambda method, path: False
        self.failure = LASTING

    def __call__(self, environ, respond):
        request = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        self.requests.append(request)
        if self.fails(*request):
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            status, code = self.failure
            respond(status, [("Content-Type", "application/xml")])
            return [f"<Error><Code>{code}</Code><Message>out of order</Message></Error>".encode()]
        return self.app(environ, respond)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = Server()
    listener = serving.make_server("127.0.0.1", 0, server, threaded=True)
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    with s3_clients_use(listener.port, tmp_path_factory.mktemp("aws")):
        yield server
    listener.shutdown()


@pytest.fixture
def server(running):
    yield running
    running.fails, running.failure = lambda method, path: False, LASTING


@pytest.fixture
def s3(server):
    return fsspec.filesystem("s3", use_listings_cache=False)


@pytest.fixture
def url(s3):
    s3.mkdir(bucket := next(BUCKETS))
    return f"s3://{bucket}/records"


def objects(s3, url):
    return {key.split("/records/")[1]: s3.cat_file(key) for key in s3.find(url) if not key.endswith("/.stamps")}


def test_the_same_bytes_as_on_a_disk(s3, url, tmp_path):
    corpus = make_corpus(tmp_path / "corpus")
    done = tfaudio("convert", f"--corpus={corpus}", f"--out={url}", *WAVES_FLAGS)
    assert (done.returncode, done.stderr) == (0, "")
    convert(corpus, tmp_path / "local", WAVES)
    assert objects(s3, url) == contents(tmp_path / "local")
    assert (convert(corpus, url, WAVES).unchanged, HParams.load(url)) == (True, WAVES)
    for folder in (url, tmp_path / "local"):
        add_fields(folder, {"u001": {"score": 1.5}})
    s3.rm_file(f"{url}/index.g1.bin")
    assert "is missing" in verify(url)[0]
    reindex(url)
    assert objects(s3, url) == contents(tmp_path / "local")
    assert (Records(url)["u001"]["score"], verify(url)) == (1.5, [])


def test_an_append_that_fails_at_any_write(s3, server, url, tmp_path):
    corpus, local = make_corpus(tmp_path / "corpus", 2), tmp_path / "local"
    convert(corpus, local, WAVES)
    old, before = view(local), {path.name: path.read_bytes() for path in local.iterdir()}
    write_wav(corpus / "wavs/u001.wav", 99)
    append = partial(convert, corpus, append=True, replace=True, workers=1)
    append(local)
    for step in itertools.count(2, 5):
        s3.pipe({f"{url}{step}/records/{name}": data for name, data in before.items()})
        folder, writes = f"{url}{step}/records", itertools.count()
        running = Records(folder)
        server.fails = lambda method, path: (
            method in ("PUT", "DELETE") and not path.endswith(".lock") and next(writes) >= step  # noqa: B023
        )
        with contextlib.suppress(TFAudioError):
            append(folder)
        server.fails = lambda method, path: False
        assert view(folder) in (old, view(local)), step
        append(folder)
        assert objects(s3, folder) == contents(local), step
        assert len(running[1]["waveform"]) == 1601
        if next(writes) <= step:
            break
    assert step > 10


def test_about_one_request_per_utterance(server, url, tmp_path):
    hp = tts_hp(batch_size=8, valid_fraction=0)
    remote, local = (TFDataSet(hp, write_tts(folder, range(20, 52), hp)) for folder in (url, tmp_path / "local"))
    server.requests.clear()
    got = take(remote.generator("train"), 3)  # These come before any reading ahead.
    assert sum(path.endswith(".tfr") for _, path in server.requests) == 3 * 8
    assert repr(got) == repr(take(local.generator("train"), 3))


def test_the_client_retries_an_error_that_can_pass(server, url):
    records = Records(write_tts(url, [5, 6]))
    records[0]
    turns = itertools.cycle([True, False])
    server.failure = PASSING
    server.fails = lambda method, path: path.endswith(".tfr") and method == "GET" and next(turns)
    assert (records[1]["spec_lengths"], verify(url)) == (6, [])


@pytest.mark.parametrize("failure", [LASTING, ("403 Forbidden", "AccessDenied"), ("404 Not Found", "NoSuchKey")])
def test_an_error_that_cannot_pass_fails_at_once(server, url, failure):
    files = storage.open_storage(write_tts(url, [5, 6]))
    records = Records(url)
    records[0]
    server.failure, server.fails = failure, lambda method, path: True
    server.requests.clear()
    with pytest.raises(OSError, match="out of order"):
        files.read("shard-00000.tfr", 0, 8)
    assert len(server.requests) == 1
    with pytest.raises(TFAudioError, match=r"shard-00000\.tfr.*out of order"):
        records[1]
    with pytest.raises(TFAudioError, match=url):
        Records(url)


def test_an_outage_while_writing_keeps_finished_shards(server, s3, url, tmp_path):
    corpus = make_corpus(tmp_path / "corpus")
    server.fails = lambda method, path: method == "PUT" and path.endswith("shard-00002.tfr")
    with pytest.raises(TFAudioError, match="out of order"):
        convert(corpus, url, WAVES)
    with pytest.raises(TFAudioError, match="unfinished"):
        Records(url)
    server.fails = lambda method, path: method == "PUT" and path.endswith("records/shard-00001.g1.tfr")
    assert convert(corpus, url, WAVES).kept_shards == 2
    with pytest.raises(TFAudioError, match="out of order"):
        add_fields(url, {"u001": {"score": 1.5}})
    assert "score" not in Records(url)[1]
    server.fails = lambda method, path: False
    add_fields(url, {"u001": {"score": 1.5}})
    convert(corpus, tmp_path / "local", WAVES)
    add_fields(tmp_path / "local", {"u001": {"score": 1.5}})
    assert objects(s3, url) == contents(tmp_path / "local")


def test_damage_is_named(s3, url):
    write_tts(url, [50, 60])
    data = s3.cat_file(f"{url}/shard-00000.tfr")
    s3.pipe_file(f"{url}/shard-00000.tfr", data[:-100] + bytes(8) + data[-92:])
    assert "'u00001'" in verify(url)[0]
    with pytest.raises(TFAudioError, match="'u00001'"):
        Records(url)[1]


def test_missing_bucket(server):
    for use in (Records, lambda url: write_records([{}], url)):
        with pytest.raises(TFAudioError, match="s3://absent/records"):
            use("s3://absent/records")


def lease(**changes):
    return json.dumps({"token": "theirs", "host": "elsewhere", "pid": 1, "time": time.time(), **changes}).encode()


def test_a_held_lease_is_renewed_and_refuses_others(s3, url, monkeypatch):
    def examples():
        first = s3.cat_file(f"{url}/.lock")
        wait_until(lambda: s3.cat_file(f"{url}/.lock") != first)
        monkeypatch.setattr(lock, "LEASE_SECONDS", 60)
        with pytest.raises(TFAudioError, match="Another process is writing"):
            write_records([{}], url)
        yield {"uid": "first"}

    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.4)
    write_records(examples(), url)
    assert (Records(url).uids, s3.exists(f"{url}/.lock")) == (["first"], False)


def test_only_a_dead_writers_lease_is_taken_over(s3, url):
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    for stale in (lease(time=0), lease(host=socket.gethostname(), pid=ended.pid), b""):
        s3.pipe_file(f"{url}/.lock", stale)
        assert write_records([{}], url, overwrite=True).records == 1
    s3.pipe_file(f"{url}/.lock", lease())
    with pytest.raises(TFAudioError, match="60 s if it was killed"):
        write_records([{}], url, overwrite=True)


def test_a_writer_that_lost_its_lease_commits_nothing(s3, url):
    def examples():
        yield {}
        s3.pipe_file(f"{url}/.lock", lease())
        yield {}

    with pytest.raises(TFAudioError, match="Another process is writing"):
        write_records(examples(), url)
    assert b"theirs" in s3.cat_file(f"{url}/.lock")
    with pytest.raises(TFAudioError, match="unfinished"):
        Records(url)


@pytest.mark.parametrize("name", [".lock", ".work", ".work/notes.txt", ".work/old/notes.txt", "rejected.tsv"])
def test_a_users_object_is_left_alone(s3, url, name):
    s3.pipe_file(f"{url}/{name}", b"mine")
    with pytest.raises(TFAudioError, match="is not part of any records"):
        write_records([{}], url, overwrite=True)
    assert objects(s3, url) == {name: b"mine"}


@pytest.mark.parametrize("has_read", [False, True], ids=["index", "shard"])
def test_records_that_change_while_open(url, has_read):
    records = Records(write_tts(url, [5, 6]))
    if has_read:
        records[0]
    add_fields(url, {"u00001": {"score": 1.5}})
    with pytest.raises(TFAudioError, match=r"rewritten after they were opened.*Open the records again"):
        records[1]


def test_a_task_that_outlives_its_run_uploads_nothing(s3, url, tmp_path):
    corpus = make_corpus(tmp_path / "corpus", 2)

    def fill(_):
        abandoned.close()
        convert(corpus, url, WAVES)

    with contextlib.ExitStack() as abandoned:
        change = abandoned.enter_context(open_transaction(url))
        change.begin()
        with pytest.raises(TFAudioError, match="its run has ended"):
            write_shard(change.target(0), None, fill)
    convert(corpus, tmp_path / "local", WAVES)
    assert objects(s3, url) == contents(tmp_path / "local")


def test_storage_pickles(url, tmp_path):
    for location in (url, tmp_path):
        original = storage.open_storage(location)
        original.write("file", b"content")
        assert pickle.loads(pickle.dumps(original)).read_all("file", 99) == b"content"


def test_parent_and_child_both_read_after_fork(url):
    write_tts(url, range(20, 52))
    program = """
import gc, os, signal, sys
from tfaudio_input import HParams, Records, TFDataSet

records = Records(sys.argv[1])
data = TFDataSet(HParams.load(sys.argv[1]), sys.argv[1])
expected = [batch["uid"].tolist() for batch, _ in zip(data.batches(), range(10))]
batches = data.batches()
got = [next(batches)["uid"].tolist() for _ in range(5)]
child = os.fork()
signal.alarm(60)
if child:
    assert os.waitpid(child, 0)[1] == 0
got += [next(batches)["uid"].tolist() for _ in range(5)]
gc.collect()
assert got == expected
assert next(data.batches())["uid"].tolist() == expected[0]
assert records[3]["spec_lengths"] == 23
"""
    done = subprocess.run([sys.executable, "-c", program, url], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
