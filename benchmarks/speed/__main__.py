"""Times kshot and its baselines in turn, each in a new process, at equal precision and batch.

KSHOT_DATA=... python -m benchmarks.speed [CASE ...]
python -m benchmarks.speed --generated    # random weights and text: no data, downloads or Ray
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.speed import inference, training
from benchmarks.speed.inputs import generated_inputs, real_inputs
from benchmarks.speed.timing import in_new_process, matrix_peak

CASES = {
    "episodes": training.EPISODES,
    "pretraining": training.PRETRAINING,
    "prompts": training.PROMPTS,
    "loader": training.LOADER,
    "scoring": inference.SCORING,
    "templates": inference.TEMPLATES,
    "predict": inference.PREDICT,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--precision", default="auto", choices=["auto", "bf16", "fp32"])
    parser.add_argument("--generated", action="store_true")
    parser.add_argument("--compile", action="store_true", help="kshot's steps with compile=true")
    parser.add_argument("--only", help="one contender, such as kshot")
    arguments = parser.parse_args()
    if not arguments.generated and "KSHOT_DATA" not in os.environ:
        sys.exit("skipped: KSHOT_DATA is not set; --generated needs no data")

    with tempfile.TemporaryDirectory() as folder:
        make = generated_inputs if arguments.generated else real_inputs
        inputs = in_new_process(make, Path(folder), arguments.precision, arguments.compile)
        hardware, peak = in_new_process(matrix_peak, arguments.precision)
        print(f"{hardware}: matrix products peak at {peak / 1e9:,.0f} GFLOP/s")
        for case in arguments.cases or CASES:
            title, contenders = CASES[case]
            print(f"\n{title:52}{'seconds':>10}{'ratio':>8}{'memory':>10}{'of peak':>9}")
            first = None
            for name, contender in contenders.items():
                if arguments.only in (None, name):
                    result = in_new_process(contender, inputs)
                    first = first or result
                    share = f"{first.flops / result.seconds / peak:.0%}" if first.flops else ""
                    ratio, memory = result.seconds / first.seconds, result.peak_bytes / 1e9
                    figures = f"{result.seconds:10.3f}{ratio:7.1f}x{memory:7.1f} GB{share:>9}"
                    print(f"  {name:50}{figures}", flush=True)


if __name__ == "__main__":
    main()
