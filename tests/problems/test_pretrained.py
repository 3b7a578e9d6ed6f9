"""Real models from Hugging Face, and a tiny language model that is made here."""

import json
import subprocess

import pytest
from cli_support import table
from run_support import measure_sweep

from sweepstone.environments.models import ensure_model
from sweepstone.environments.preparing import Environments
from sweepstone.environments.tools import BuildError
from sweepstone.sweep import plan_sweep

slow = pytest.mark.slow
MATRIX = {"framework": ["torch", "onnxruntime"], "problem": "pretrained"}
TINY = """
import sys, torch, transformers
torch.manual_seed(0)
sizes = dict(vocab_size=96, n_positions=32, n_embd=32, n_layer=1, n_head=2)
config = transformers.GPT2Config(**sizes, initializer_range=0.2)
transformers.GPT2LMHeadModel(config).save_pretrained(sys.argv[1])
"""


def measure(store, model, **options):
    sweep = {"matrix": MATRIX, "params": {"pretrained": {"model": str(model), "seq": 12, "new_tokens": 3}}}
    return measure_sweep(sweep | {"device": "cpu"}, store, **options)


def assert_passed(cells):
    assert set(cells["check"]) == {"passed"}, list(cells.reason)


@pytest.mark.parametrize(
    "runner", [pytest.param("venv", marks=slow), pytest.param("docker", marks=[pytest.mark.docker, slow])]
)
def test_an_encoder_in_both_runtimes_and_precisions_and_in_two_streams(tmp_path, runner):
    options = {"precision": ["fp32", "int8"], "streams": [1, 2], "runner": runner}
    cells = measure(tmp_path, "sentence-transformers/all-MiniLM-L6-v2", **options)
    assert_passed(cells)
    assert len(cells) == 8 and set(cells.item_unit) == {"sequences"}
    assert (
        cells.query("precision == 'int8'").check_error.min()
        > 100 * cells.query("precision == 'fp32'").check_error.max()
    )
    assert {len(json.loads(environment)["model"]) for environment in cells.environment} == {40}


@pytest.mark.slow
def test_a_language_model_from_a_folder_has_phases_and_token_rates(tmp_path):
    plan = plan_sweep({"matrix": MATRIX})
    python = Environments("venv", print, plan=plan).prepare(plan.environments["torch"], "cpu").python
    subprocess.run([python, "-c", TINY, tmp_path / "tiny"], check=True)
    (tmp_path / "tiny/modeling.py").write_text("raise SystemExit")
    cells = measure(tmp_path / "results", tmp_path / "tiny", precision=["fp32", "int8"], batch_size=2)
    assert_passed(cells)
    assert len(cells) == 4 and cells.framework_version.nunique() == 2
    phases = table(tmp_path / "results", "phases")
    assert set(zip(phases.phase, phases.calls_per_step, strict=True)) == {("prefill", 1), ("decode", 2)}
    for metrics in map(json.loads, cells.metrics):
        assert metrics["prefill_tokens_per_s"] > 0 < metrics["decode_tokens_per_s"]
        assert metrics["time_to_first_token_s"] > 0


@slow
@pytest.mark.parametrize(
    "model", ["microsoft/resnet-50", "distilbert/distilgpt2", "distilbert/distilbert-base-uncased"]
)
def test_other_models(tmp_path, model):
    assert_passed(measure(tmp_path, model))


def test_a_folder_without_safetensors_and_a_path_that_is_none_are_refused(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "pytorch_model.bin").touch()
    with pytest.raises(BuildError, match="can hold code"):
        ensure_model(".", "main", tmp_path, print)
    with pytest.raises(BuildError, match="neither a folder nor a name"):
        ensure_model("./no/such/model", "main", tmp_path, print)


@slow
def test_an_unknown_model_gets_a_clear_error(tmp_path):
    cells = measure(tmp_path, "sentence-transformers/all-MiniLM-L6-v0")
    assert set(cells.status) == {"error"} and "all-MiniLM-L6-v0" in cells.reason[0]
