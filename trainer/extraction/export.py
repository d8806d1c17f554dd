"""A relation model and its relations as one ONNX file."""

import copy
import json
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from kshot.configs.errors import InputError
from kshot.data_pipeline.batches import Encoded, Packed
from kshot.trainer.encoder import Encoder
from kshot.trainer.extraction.relation_set import RelationSet
from kshot.trainer.relations.model import RelationModel
from kshot.trainer.relations.vectors import similarity

_INPUTS = "input_ids", "attention_mask", "markers"
_TOLERANCE = 1e-3


class _Scorer(nn.Module):
    def __init__(self, network: nn.Module, prototypes: Tensor) -> None:
        super().__init__()
        self.network, self.prototypes = network, nn.Buffer(prototypes)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, markers: Tensor) -> Tensor:
        states = self.network(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        vectors = states.gather(1, markers[..., None].expand(-1, -1, states.shape[-1]))
        return similarity(vectors.flatten(1), self.prototypes)


def export_onnx(model: RelationModel, known: RelationSet, threshold: float, file: Path) -> float:
    """Returns the largest difference from kshot's own scores, over batches of several lengths."""
    try:
        import onnxruntime
        import onnxscript  # noqa: F401
    except ImportError:
        raise InputError("exporting needs ONNX's libraries: pip install 'kshot[onnx]'") from None

    network, longest = copy.deepcopy(model.network).cpu().eval(), model.card.max_length
    batches = [_random_batch(model, n) for n in ([12, 9], [8], [longest, longest // 2, 10])]
    pairs, tokens = torch.export.Dim("pairs"), torch.export.Dim("tokens", max=longest)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Scorer(network, known.prototypes).eval(),
            tuple(map(torch.from_numpy, _inputs(model, batches[0]))),
            input_names=_INPUTS,
            output_names=["scores"],
            dynamic_shapes=({0: pairs, 1: tokens}, {0: pairs, 1: tokens}, {0: pairs}),
            verbose=False,
        )
    assert program
    labels = json.dumps(list(known.entries))
    program.model.metadata_props.update(relations=labels, threshold=str(threshold))
    program.save(file, external_data=False)

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    worst = 0.0
    for packed in batches:
        (exported,) = session.run(None, dict(zip(_INPUTS, _inputs(model, packed), strict=True)))
        with torch.no_grad():
            own = similarity(Encoder(network).eval()(packed).vectors, known.prototypes)
        worst = max(worst, float(np.nan_to_num(np.abs(exported - own.numpy()), nan=np.inf).max()))
    if worst > _TOLERANCE:
        raise InputError(f"this model does not export: its scores differ by up to {worst:.2g}")
    return worst


def _random_batch(model: RelationModel, lengths: list[int]) -> Packed:
    rng, ids = np.random.default_rng(0), model.encoding.ordinary_ids
    return Packed.of([Encoded(rng.choice(ids, n).tolist(), (n - 2, 1)) for n in lengths])


def _inputs(model: RelationModel, packed: Packed) -> tuple[np.ndarray, ...]:
    ids, is_token = packed.padded(model.network.config.pad_token_id or 0)
    return ids, is_token.astype(np.int64), packed.readout
