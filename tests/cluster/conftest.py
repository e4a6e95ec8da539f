import os

import pytest


@pytest.fixture
def bucket(monkeypatch):
    """The URI of a run on an S3 server on loopback."""
    from moto.server import ThreadedMotoServer
    from pyarrow.fs import FileSystem

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    query = (
        f"?scheme=http&region=us-east-1&endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}"
    )
    filesystem, name = FileSystem.from_uri(f"s3://runs{query}&allow_bucket_creation=true")
    filesystem.create_dir(name)
    yield f"s3://runs/sweep{query}"
    server.stop()
