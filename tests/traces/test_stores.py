"""Object stores, against their emulators on loopback, with dummy credentials."""

import base64
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import tinyinfer as ti
from tests.traces.build import as_json, columns, op, recorded
from tinyinfer import traces
from tinyinfer.traces import cache as column_cache

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("loopback_only")]

AZURITE = Path(sys.prefix) / "azurite/node_modules/.bin/azurite-blob"
AZURE_KEY = base64.b64encode(b"dummy").decode()


@contextmanager
def serving(command, folder, **environment):
    """Runs an emulator, with the port that it gives put in place of PORT."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [str(port) if word == "PORT" else word for word in command]
    with (folder / "emulator.log").open("w") as log:
        process = subprocess.Popen(
            arguments, cwd=folder, env=os.environ | environment, stdout=log, stderr=log
        )
    try:
        for _ in range(1200):
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            assert process.poll() is None, (folder / "emulator.log").read_text()
            time.sleep(0.1)
        yield port
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def s3(tmp_path, monkeypatch):
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "dummy")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    import s3fs

    with serving([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", "PORT"], tmp_path) as port:
        monkeypatch.setenv("S3_ENDPOINT", f"http://127.0.0.1:{port}")
        store = s3fs.S3FileSystem(endpoint_url=f"http://127.0.0.1:{port}")
        store.mkdir("bucket")
        yield store, "s3://bucket"


@pytest.fixture
def gcs(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")  # which asks Google about each bucket
    import gcsfs

    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "-H", "127.0.0.1", "--port", "PORT"]
    with serving([*command, "--in-memory", "--default-bucket", "bucket"], tmp_path) as port:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        yield gcsfs.GCSFileSystem(token="anon"), "gs://bucket"


@pytest.fixture
def azure(tmp_path, monkeypatch):
    import adlfs

    command = [AZURITE, "--blobHost", "127.0.0.1", "--blobPort", "PORT", "--inMemoryPersistence"]
    command += ["--disableTelemetry", "--skipApiVersionCheck"]
    with serving(command, tmp_path, AZURITE_ACCOUNTS=f"account:{AZURE_KEY}") as port:
        connection = (
            f"AccountName=account;AccountKey={AZURE_KEY};BlobEndpoint=http://127.0.0.1:{port}/account"
        )
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection)
        adlfs.AzureBlobFileSystem.clear_instance_cache()
        store = adlfs.AzureBlobFileSystem(connection_string=connection)
        store.mkdir("bucket")
        yield store, "az://bucket"


@pytest.fixture
def azure_by_https(azure):
    return azure[0], "https://account.blob.core.windows.net/bucket"


@pytest.mark.parametrize("emulator", ["s3", "gcs", "azure", "azure_by_https"])
def test_a_remote_logdir(emulator, request, monkeypatch, cache):
    monkeypatch.setattr(column_cache, "MIN_CACHED_BYTES", 0)
    store, root = request.getfixturevalue(emulator)
    store.pipe_file("bucket/logs/run 1/w.5.pt.trace.json.gz", recorded("compiled").read_bytes())
    store.pipe_file("bucket/logs/config.json", b"{}")
    store.pipe_file("bucket/logs-old/w.pt.trace.json", b"{}")

    (found,) = traces.find_traces(f"{root}/logs")
    expected = traces.load(recorded("compiled"), cache=False).operators().rows
    for source in (found.file, found.file.location, f"{root}/logs"):
        assert traces.load(source).operators().rows == expected
    assert len(list(cache.iterdir())) == 1

    for name in "ab":  # of the same size, so only the store's version can tell
        store.pipe_file("bucket/logs/trace.json", as_json(op(name, 0, 1)))
        assert traces.load(f"{root}/logs/trace.json").events.names == [name]
    listing = columns(traces.find_traces(f"{root}/logs/"), "run", "worker", "span")
    assert listing == [("logs", "trace", "default"), ("run 1", "w", "1")]
    assert len(traces.find_traces(root)) == 3

    with pytest.raises(ti.StorageError, match="no such file"):
        traces.load(f"{root}/logs/gone.json")
