"""Messages between hosts. They travel as artifacts, which the server keeps through a restart."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import PrefectHTTPStatusError

from sweepstone.flows.fleet.client import PAGE

# Below the 1 MB that reverse proxies accept by default.
PART_CHARACTERS = 900_000


@dataclass(frozen=True)
class Letter:
    body: Any
    artifact_ids: list[str]


def pack(body: Any) -> list[str]:
    text = b64encode(zlib.compress(json.dumps(body).encode(), 3)).decode()
    return [text[start : start + PART_CHARACTERS] for start in range(0, len(text), PART_CHARACTERS)]


def unpack(parts: list[str]) -> Any:
    return json.loads(zlib.decompress(b64decode("".join(parts))))


class Mailbox:
    def __init__(self, client: SyncPrefectClient, name: str) -> None:
        self.client, self.type = client, f"sweepstone-{name}"

    def send(self, letter_id: str, body: Any) -> str:
        """Returns the last part's artifact. After a failure, send the same letter with the same id again."""
        parts = pack(body)
        for index, part in enumerate(parts):
            data = {"letter": letter_id, "index": index, "count": len(parts), "part": part}
            artifact = self.client.request(
                "POST", "/artifacts/", json={"type": self.type, "data": data}
            ).json()
        return str(artifact["id"])

    def _artifacts(self) -> Iterator[dict[str, Any]]:
        offset, query = 0, {"artifacts": {"type": {"any_": [self.type]}}, "sort": "ID_DESC", "limit": PAGE}
        while True:
            page = self.client.request("POST", "/artifacts/filter", json=query | {"offset": offset}).json()
            yield from page
            if len(page) < PAGE:
                return
            offset += PAGE

    def read(self) -> list[Letter]:
        """The letters that have arrived whole, in the order of their ids. They stay until discarded."""
        pieces: dict[str, list[dict[str, Any]]] = {}
        for artifact in self._artifacts():
            pieces.setdefault(artifact["data"]["letter"], []).append(artifact)
        letters = []
        for _, artifacts in sorted(pieces.items()):
            parts = {artifact["data"]["index"]: artifact["data"]["part"] for artifact in artifacts}
            if len(parts) == artifacts[0]["data"]["count"]:
                body = unpack([parts[index] for index in range(len(parts))])
                letters.append(Letter(body, [artifact["id"] for artifact in artifacts]))
        return letters

    def holds(self, artifact_id: str) -> bool:
        return bool(
            self.client.request(
                "POST", "/artifacts/count", json={"artifacts": {"id": {"any_": [artifact_id]}}}
            ).json()
        )

    def discard(self, artifact_ids: list[str]) -> None:
        for artifact_id in artifact_ids:
            with suppress(PrefectHTTPStatusError):  # Gone already.
                self.client.request("DELETE", "/artifacts/{id}", path_params={"id": artifact_id})

    def artifact_ids(self) -> list[str]:
        return [artifact["id"] for artifact in self._artifacts()]

    def empty(self) -> None:
        self.discard(self.artifact_ids())
