"""Deep-learning workloads. Each module defines one; `in_torch` and `in_jax` implement them."""

from sweepstone.harness.problems.dense.attention import ATTENTION
from sweepstone.harness.problems.dense.bert import BERT
from sweepstone.harness.problems.dense.conv2d import CONV2D
from sweepstone.harness.problems.dense.decoder import DECODER
from sweepstone.harness.problems.dense.lstm import LSTM
from sweepstone.harness.problems.dense.resnet50 import RESNET50

__all__ = ["ATTENTION", "BERT", "CONV2D", "DECODER", "LSTM", "RESNET50"]
