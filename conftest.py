"""Keeps tests and doctests away from the user's cache and from the network."""

import socket

import hypothesis
import pytest

from dien_tf.core import files, runtime

runtime.start_tensorflow()
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    compiled_ops = files.cache_home() / "ops"
    compiled_ops.mkdir(parents=True, exist_ok=True)
    cache = tmp_path_factory.mktemp("cache")
    (cache / "ops").symlink_to(compiled_ops)
    with pytest.MonkeyPatch.context() as patch, socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        patch.setenv("DIEN_CACHE_DIR", str(cache))
        patch.setenv("DIEN_MIRROR", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        yield
