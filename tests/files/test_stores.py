"""Files in an object store."""

import pytest

pytestmark = pytest.mark.slow


def test_the_server_keeps_its_objects_while_it_is_stopped(s3, bucket):
    s3.put(f"{bucket}/a", b"1")
    s3.stop()
    s3.start()
    assert s3.get(f"{bucket}/a") == b"1"
