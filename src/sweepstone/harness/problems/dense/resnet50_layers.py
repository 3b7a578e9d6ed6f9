"""The convolutions of ResNet-50, which its reference and its implementations all walk."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Conv:
    """A convolution and the batch normalisation after it."""

    name: str
    channels: int
    filters: int
    kernel: int = 1
    stride: int = 1

    def multiply_adds(self, output_size: int) -> int:
        return (output_size * self.kernel) ** 2 * self.channels * self.filters


@dataclass(frozen=True)
class Block:
    reduce: Conv
    spatial: Conv
    expand: Conv
    shortcut: Conv | None


def _blocks() -> Iterator[Block]:
    channels = 64
    for stage, depth in enumerate((3, 4, 6, 3)):
        width = 64 * 2**stage
        for index in range(depth):
            name, stride = f"stage{stage + 1}.{index}", 2 if stage and not index else 1
            yield Block(
                Conv(f"{name}.reduce", channels, width),
                Conv(f"{name}.spatial", width, width, 3, stride),
                Conv(f"{name}.expand", width, 4 * width),
                None if index else Conv(f"{name}.shortcut", channels, 4 * width, 1, stride),
            )
            channels = 4 * width


STEM = Conv("stem", 3, 64, 7, 2)
BLOCKS = tuple(_blocks())
