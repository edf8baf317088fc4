import gzip

import pytest


@pytest.mark.parametrize("content", [gzip.compress(b"stamped with the time")])
def test_ids_leave_out_bytes(content, request):
    assert request.node.callspec.id == "content"
