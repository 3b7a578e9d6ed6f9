"""A warm parent in a Docker container, reached through its attached standard streams."""

import secrets
import socket
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from docker.errors import APIError, NotFound
from docker.types import HostConfig, LogConfig, Mount
from tenacity import (
    RetryError,
    Retrying,
    retry_if_exception_type,
    retry_if_not_exception_type,
    retry_if_result,
    stop_after_delay,
    wait_fixed,
)

from sweepstone.devices.kind import Access
from sweepstone.environments.engine import LABEL, engine, traits
from sweepstone.environments.preparing import Prepared
from sweepstone.environments.tools import BuildError
from sweepstone.harness.process.descriptors import readable
from sweepstone.runners.channel import ARGUMENTS, Channel, ParentLost
from sweepstone.system import cleanup

# Docker's default of 64 MB breaks data loaders. Only what is used counts as memory.
SHARED_MEMORY = "8g"
# The harness enforces `memory_limit` on the cell. The container's backs it up, with room for the parent.
PARENT_ALLOWANCE_BYTES = 2**30

_FRAME = struct.Struct(">BxxxL")
_STDOUT = 1


def container_settings(
    mounts: Mapping[Path, bool], memory_limit: int | None, access: Access
) -> dict[str, object]:
    """The container's confinement. `mounts` says for each folder whether it may be written."""
    limit = memory_limit and memory_limit + PARENT_ALLOWANCE_BYTES
    return {
        "mounts": [Mount(str(path), str(path), "bind", read_only=not rw) for path, rw in mounts.items()],
        "network_mode": "none",
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges", *traits().security_options],
        "init": True,
        # The parent reports how a cell ended, so the container's own exit state is not needed.
        "auto_remove": True,
        "log_config": LogConfig(type="none"),
        "shm_size": SHARED_MEMORY,
        "mem_limit": limit,
        "memswap_limit": limit,
        **({"devices": [f"{name}::rwm" for name in access.cdi]} if traits().is_podman else access.container),
    }


class ContainerChannel(Channel):
    def __init__(
        self, prepared: Prepared, variables: Mapping[str, str], settings: Mapping[str, object], run_id: str
    ) -> None:
        super().__init__()
        self._frames = bytearray()
        name = f"sweepstone-{secrets.token_hex(6)}"
        self.cleanup.enter_context(cleanup.guarded("label", f"{LABEL}.parent={name}"))
        self.cleanup.callback(_remove, name)
        try:
            with engine() as client:
                api = client.api
                # A kind of device may add any of its keywords.
                host_config: Callable[..., HostConfig] = api.create_host_config
                api.create_container(
                    prepared.image_id or "",
                    list(ARGUMENTS),
                    entrypoint=[prepared.python],
                    name=name,
                    user=traits().user,
                    environment=dict(variables),
                    working_dir=variables["HOME"],
                    labels={LABEL: "cell", f"{LABEL}.parent": name, f"{LABEL}.run": run_id},
                    stdin_open=True,  # It closes when we go away, which ends the parent.
                    host_config=host_config(**settings),
                )
                stream = api.attach_socket(name, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
                self.cleanup.callback(stream.close)
                self._socket: socket.socket = getattr(stream, "_sock", stream)
                self.cleanup.callback(self._socket.close)
                api.start(name)
                self.pid = 0
                with suppress(NotFound):  # It has ended already, and its output says why.
                    self.pid = api.inspect_container(name)["State"]["Pid"]
        except BaseException as error:
            self.close()
            if isinstance(error, BuildError):
                raise ParentLost(str(error)) from error
            raise

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def receive(self, timeout_s: float) -> bool:
        if not readable([self._socket.fileno()], timeout_s):
            return True
        try:
            data = self._socket.recv(1 << 20)
        except ConnectionError:
            return False
        frames = self._frames
        frames += data
        while len(frames) >= _FRAME.size:
            stream, length = _FRAME.unpack_from(frames)
            if len(frames) < (end := _FRAME.size + length):
                break
            if stream == _STDOUT:
                self.answers += frames[_FRAME.size : end]
            else:
                self.note_error(bytes(frames[_FRAME.size : end]))
            del frames[:end]
        return bool(data)


def _remove(name: str) -> None:
    """Remove a container and wait until it is gone. A stopped engine has none to remove."""
    # An error other than NotFound means that the engine is removing it too.
    until_gone = Retrying(
        retry=retry_if_result(bool)
        | retry_if_exception_type(APIError) & retry_if_not_exception_type(NotFound),
        wait=wait_fixed(0.05),
        stop=stop_after_delay(30),
    )
    with suppress(BuildError), engine() as client, suppress(NotFound, RetryError):

        def remove_and_look() -> object:
            client.api.remove_container(name, force=True, v=True)
            return client.api.inspect_container(name)

        until_gone(remove_and_look)
