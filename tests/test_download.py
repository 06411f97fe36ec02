import gzip
import http.server
import threading

import pytest

import dien_tf
from tests.support import METADATA, REVIEWS, random_reviews, write_amazon

PAGE = b"<!DOCTYPE html><html><body>Please log in</body></html>"
SPOILT = {
    "a page": lambda content: PAGE,
    "a gzipped page": lambda content: gzip.compress(PAGE),
    "nothing": lambda content: b"",
    "cut short": lambda content: content[:-20],
    "a wrong byte": lambda content: content[:99] + bytes([content[99] ^ 1]) + content[100:],
}


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """A loopback server that honours ranges, and can stop a response half way."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            content = (tmp_path / "published" / self.path[1:]).read_bytes()
            resumes = self.headers["If-Range"] == server.version
            first = int(self.headers["Range"].strip("bytes=-")) if resumes else 0
            server.requests.append((self.path[1:], first))
            self.send_response(206 if resumes else 200)
            self.send_header("Content-Length", len(content) - first)
            self.send_header("ETag", server.version)
            self.end_headers()
            self.wfile.write(content[first : len(content) // 2 if server.cuts else None])

        def log_message(self, *arguments):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.cuts, server.version = [], False, '"1"'
    server.options = write_amazon(tmp_path / "published", random_reviews())
    monkeypatch.setenv("DIEN_MIRROR", f"http://127.0.0.1:{server.server_port}")
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("changed", [False, True])
def test_a_broken_download_resumes_unless_the_file_changed(publisher, tmp_path, changed):
    publisher.cuts = True
    with pytest.raises(dien_tf.DienError, match="run again to resume"):
        dien_tf.prepare(dataset="baby", cache_dir=tmp_path)
    publisher.cuts = False
    if changed:
        publisher.version = '"2"'
        write_amazon(tmp_path / "published", random_reviews(seed=1))
    for _ in range(2):
        data = dien_tf.prepare(dataset="baby", cache_dir=tmp_path)

    assert data.manifest.fingerprint == dien_tf.prepare(**publisher.options).manifest.fingerprint
    half = (tmp_path / "published" / REVIEWS).stat().st_size // 2
    assert publisher.requests[1:] == [(REVIEWS, 0 if changed else half - 1), (METADATA, 0)]


@pytest.mark.parametrize("fault", SPOILT)
def test_a_download_that_is_not_the_file_is_not_kept(publisher, tmp_path, fault):
    published = tmp_path / "published" / REVIEWS
    content = published.read_bytes()
    published.write_bytes(SPOILT[fault](content))
    with pytest.raises(dien_tf.DienError, match=f"{REVIEWS} sent was not kept"):
        dien_tf.prepare(dataset="baby", cache_dir=tmp_path)
    assert [path.suffix for path in (tmp_path / "raw/amazon2014").iterdir()] in ([], [".lock"])
    published.write_bytes(content)
    assert dien_tf.prepare(dataset="baby", cache_dir=tmp_path).manifest.users == 200


@pytest.mark.parametrize("fault", SPOILT)
def test_a_bad_file_in_the_cache_is_fetched_again_unless_it_is_the_users(
    publisher, tmp_path, fault
):
    cached = tmp_path / "raw/amazon2014"
    write_amazon(cached, random_reviews())
    spoilt = SPOILT[fault]((cached / REVIEWS).read_bytes())
    (cached / REVIEWS).write_bytes(spoilt)
    with pytest.raises(dien_tf.DienError, match=f"{REVIEWS}, line|no events"):
        dien_tf.prepare(dataset="baby", cache_dir=tmp_path, data_dir=cached)
    assert (cached / REVIEWS).read_bytes() == spoilt

    assert dien_tf.prepare(dataset="baby", cache_dir=tmp_path).manifest.users == 200
    assert publisher.requests == [(REVIEWS, 0)]


def test_offline_the_message_names_the_files_their_addresses_and_the_folder(tmp_path):
    with pytest.raises(dien_tf.DienError) as raised:
        dien_tf.prepare(dataset="baby", data_dir=tmp_path / "mine", cache_dir=tmp_path)
    for name in (REVIEWS, METADATA):
        assert f"{name} from http://127.0.0.1" in str(raised.value)
    assert str(raised.value).endswith(f"in {tmp_path / 'mine'}")
