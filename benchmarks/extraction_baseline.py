"""An `lpd` model on Re-DocRED's pairs, as `kshot evaluate --way all` scores them, at its best.

It gets the threshold that suits this very data, both for cosines and for its own dot products.

    KSHOT_DATA=... python -m benchmarks.extraction_baseline MODEL
"""

import os
import sys
from pathlib import Path

from kshot.data_pipeline.tokenization import resolve_model
from kshot.relations.labelled import all_records, descriptions_in
from kshot.trainer.encoder import Encoder
from kshot.trainer.extraction.scoring import AllRelations
from kshot.trainer.progress import ignore_progress
from kshot.trainer.relations.model import RelationModel


def main(data, folder):
    model = RelationModel.load(
        resolve_model(folder), descriptions_in(data / "fewrel/pid2name.json")
    )
    records = all_records(data / "redocred/dev_revised.json.gz")
    task = AllRelations(model, records, shot=5, draws=5, seed=0)
    vectors = task.encode(Encoder.on_device(model.network, "auto"), ignore_progress)
    draws = {"cosine": task.similarities(vectors)}
    vectors.prototypes = vectors.centres
    draws["dot product"] = task.similarities(vectors, lambda pairs, centres: pairs @ centres.T)
    for name, scores in draws.items():
        best = task.summary(scores, task.best_threshold(scores))
        groups = {"all": best, "seen": best["seen"], "unseen": best["unseen"]}
        print(
            name,
            *(f"{k}: {100 * g['f1']:.1f} ± {100 * g['interval']:.1f}" for k, g in groups.items()),
        )


if __name__ == "__main__":
    if "KSHOT_DATA" not in os.environ:
        sys.exit("skipped: KSHOT_DATA is not set")
    main(Path(os.environ["KSHOT_DATA"]), sys.argv[1])
