"""pyarrow's own GCS client, against a server on loopback that holds only objects' names."""

import threading

import pytest
from flask import Flask, request
from werkzeug.serving import make_server

from cwcf_ray.storage.folder import RunFolder


def storage_api(names):
    """As seen by Ray's default service account, which may use objects but not look up a bucket."""
    app = Flask(__name__)

    def described(name):
        marks = {"arrow/gcsfs": "directory"} if name.endswith("/") else {}
        return {"bucket": "bucket", "name": name, "generation": "1", "metadata": marks}

    @app.get("/storage/v1/b/bucket")
    def bucket():
        return {"error": {"code": 403, "message": "storage.buckets.get is denied"}}, 403

    @app.get("/storage/v1/b/bucket/o")
    def listing():
        prefix = request.args.get("prefix", "")
        found = [name for name in sorted(names) if name.startswith(prefix)]
        if request.args.get("delimiter"):
            found = [name for name in found if "/" not in name[len(prefix) : -1]]
        return {"items": [described(name) for name in found]}

    @app.route("/storage/v1/b/bucket/o/<path:name>", methods=["GET", "DELETE"])
    def one(name):
        if name not in names:
            return {"error": {"code": 404, "message": "No such object"}}, 404
        if request.method == "DELETE":
            names.remove(name)
        return described(name)

    @app.post("/upload/storage/v1/b/bucket/o")
    def upload():
        request.get_data()
        if (name := request.args["name"]) in names:
            return {"error": {"code": 412, "message": "It exists"}}, 412
        names.add(name)
        return described(name)

    return app


@pytest.fixture
def run():
    names = {"runs/a/notes.txt", "runs/a/policies/mine.safetensors", "runs/ab/other.txt"}
    server = make_server("127.0.0.1", 0, storage_api(names), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    endpoint = f"scheme=http&endpoint_override=127.0.0.1:{server.port}&retry_limit_seconds=5"
    yield RunFolder(f"gs://anonymous@bucket/runs/a?{endpoint}")
    server.shutdown()


def test_a_folder_without_a_marker_is_listed_and_removed(run):
    assert run.list() == ["notes.txt", "policies"]
    assert (run.list("policies"), run.list("absent")) == (["mine.safetensors"], [])
    run.remove("policies")
    assert run.list() == ["notes.txt"]


def test_tune_needs_no_right_to_look_up_the_bucket(run):
    filesystem, root = run.for_tune()
    with pytest.raises(OSError, match="storage.buckets.get"):
        filesystem.create_dir(f"{root}/tune/start-001")
    for start in ("start-001", "start-002"):
        run.make("tune")
        filesystem.create_dir(f"{root}/tune/{start}")
    assert run.list("tune") == ["start-001", "start-002"]
