"""Checks that this machine's GPUs or TPU train as its CPU does. It needs no data, and takes a minute or two.

  vrcda check
  vrcda check --tpu=local

The model is small, so its steps a second mostly show what a call to the device costs.
"""

from absl import flags as absl_flags

from tfrecords_tools.io.errors import require
from tfrecords_tools.io.terminal import log
from vrcda_tf import options
from vrcda_tf.evaluation import tables
from vrcda_tf.runs.settings import Hardware


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, Hardware, without=["checkpoint_steps", "checkpoint_minutes", "steps_per_call"])


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    from tfrecords_tools.devices import unused_gpu_warning
    from vrcda_tf.training import device_check

    devices, found, on_cpu = device_check.run(options.read(flags, Hardware))
    if warning := unused_gpu_warning():
        log.info(warning)
    rows = [["", "Here", "On the CPU"]]
    for phase, (measure, _) in device_check.MEASURES.items():
        pair = found[phase], on_cpu[phase]
        rows.append([f"{phase} {measure}", *(f"{one.value:.3f}" for one in pair)])
        rows.append([f"{phase} steps a second", *(f"{one.steps_per_second:.1f}" for one in pair)])
    print(f"Trained on {devices.describe()}.\n\n{tables.table(rows, 'text')}\n")
    wrong = [phase for phase in found if not device_check.agrees(phase, found[phase], on_cpu[phase])]
    require(not wrong, f"The results of {' and '.join(wrong)} differ. Try --precision=float32, or --noxla.")
    print("The results agree.")
