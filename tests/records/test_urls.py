"""Each kind of URL works, or is refused before anything is read or written."""

import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import loky
import pytest

from tests.conversion.support import WAVES, assert_same_record, make_corpus
from tests.helpers import write_tts
from tfaudio_input import Records, TFAudioError, add_fields, convert, reindex, verify, write_records


@pytest.mark.parametrize("protocol", ["http", "https", "ftp", "sftp", "ssh", "smb", "tar", "simplecache::http"])
def test_unusable_protocols_are_refused_without_connecting(protocol):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"{protocol}://127.0.0.1:{server.getsockname()[1]}/records"
        for use in (Records, verify, reindex, lambda url: write_records([{}], url)):
            with pytest.raises(TFAudioError, match=r"can't be read or written over \w+://\. Copy the folder"):
                use(url)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_an_unknown_protocol_is_named():
    with pytest.raises(TFAudioError, match="nosuch"):
        Records("nosuch://records")


@pytest.mark.parametrize("protocol", ["file", "local"])
def test_urls_of_local_folders(tmp_path, protocol):
    write_tts(f"{protocol}://{tmp_path}/records", [5, 6])
    assert Records(tmp_path / "records")[1]["spec_lengths"] == 6


def test_a_zip_file_is_read_but_not_written(tmp_path):
    folder = write_tts(tmp_path / "records", range(20, 60))
    url = f"zip://records::file://{shutil.make_archive(tmp_path / 'archive', 'zip', tmp_path, 'records')}"
    records = Records(url)
    with ThreadPoolExecutor(4) as pool:
        for got, expected in zip(pool.map(records.__getitem__, range(40)), Records(folder), strict=True):
            assert_same_record(got, expected)
    assert verify(url) == []
    with pytest.raises(TFAudioError, match="no object store"):
        add_fields(url, {"u00001": {"score": 1.5}})


def test_memory_takes_a_corpus_that_is_large_enough_for_processes(tmp_path, monkeypatch):
    monkeypatch.setattr("tfaudio_input.conversion.shard_runs.MIN_UTTERANCES_FOR_PROCESSES", 1)
    url = f"memory://{tmp_path.name}"
    convert(make_corpus(tmp_path / "corpus"), url, WAVES, workers=2)
    add_fields(url, {"u001": {"score": 1.5}})
    assert (len(list(Records(url))), Records(url)[1]["score"], verify(url)) == (6, 1.5, [])


def test_workers_that_do_not_see_the_folder_say_so(tmp_path):
    with loky.ProcessPoolExecutor(1) as executor, pytest.raises(TFAudioError, match="one that all workers share"):
        convert(make_corpus(tmp_path / "corpus"), f"memory://{tmp_path.name}", WAVES, executor=executor)
