"""The binaries that were served last, so that a cluster's ranks cost S3 one request."""

from collections import OrderedDict

_MOST_BYTES = 256 * 2**20


class BlobCache:
    """By hash, so no entry can be stale. For the event loop's thread only."""

    def __init__(self) -> None:
        self._blobs: OrderedDict[str, bytes] = OrderedDict()
        self._size = 0

    def get(self, digest: str) -> bytes | None:
        if digest in self._blobs:
            self._blobs.move_to_end(digest)
        return self._blobs.get(digest)

    def put(self, digest: str, data: bytes) -> None:
        if digest not in self._blobs and len(data) <= _MOST_BYTES:
            self._blobs[digest] = data
            self._size += len(data)
            while self._size > _MOST_BYTES:
                self._size -= len(self._blobs.popitem(last=False)[1])
