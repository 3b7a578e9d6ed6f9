"""Messages between hosts, as artifacts, which the server keeps through a restart."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from prefect.exceptions import ObjectNotFound

from sweepstone.dispatch.cluster import Message
from sweepstone.flows.connection import asking, read_all

# Below the 1 MB that reverse proxies accept by default.
PART_CHARACTERS = 900_000


def pack(body: Any) -> list[str]:
    text = b64encode(zlib.compress(json.dumps(body).encode(), 3)).decode()
    return [text[start : start + PART_CHARACTERS] for start in range(0, len(text), PART_CHARACTERS)]


def unpack(parts: list[str]) -> Any:
    return json.loads(zlib.decompress(b64decode("".join(parts))))


class ArtifactMessages:
    def __init__(self, name: str) -> None:
        self.type = f"sweepstone-{name}"

    def send(self, name: str, body: Any) -> str:
        with asking() as client:
            for index, part in enumerate(parts := pack(body)):
                data = {"letter": name, "index": index, "count": len(parts), "part": part}
                answer = client.request("POST", "/artifacts/", json={"type": self.type, "data": data})
        return str(answer.json()["id"])

    def read(self) -> list[Message]:
        by_name: dict[str, list[dict[str, Any]]] = {}
        for artifact in read_all("artifacts", {"type": {"any_": [self.type]}}, sort="ID_DESC"):
            by_name.setdefault(artifact["data"]["letter"], []).append(artifact)
        whole = []
        for _, artifacts in sorted(by_name.items()):
            parts = {artifact["data"]["index"]: artifact["data"]["part"] for artifact in artifacts}
            if len(parts) == artifacts[0]["data"]["count"]:
                whole.append(Message(unpack([parts[i] for i in sorted(parts)]), [a["id"] for a in artifacts]))
        return whole

    def holds(self, key: str) -> bool:
        with asking() as client:
            return bool(
                client.request("POST", "/artifacts/count", json={"artifacts": {"id": {"any_": [key]}}}).json()
            )

    def discard(self, keys: Sequence[str]) -> None:
        for key in keys:
            with asking() as client, suppress(ObjectNotFound):
                client.delete_artifact(UUID(key))
