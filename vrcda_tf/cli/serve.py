"""Serves a model with TF Serving's REST routes and a web page, without Docker.

  vrcda serve --model_dir=export --port=8501

Given an export folder, it moves to each new version by itself. The model's name is vrcda.
"""

import dataclasses
from typing import Annotated

from absl import flags as absl_flags

from vrcda_tf.cli import options
from vrcda_tf.cli.caption import Local
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.serving import server
from vrcda_tf.serving.service import Limits
from vrcda_tf.serving.versions import Versions


@dataclasses.dataclass(frozen=True)
class Request:
    host: Annotated[str, "The address to listen on. 0.0.0.0 lets in anyone who can reach you."] = "127.0.0.1"
    port: Annotated[int, "The port. 0 picks a free one."] = 8501


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, Local, Request, Limits, Decoding)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    local, request, limits = (
        options.read(flags, Local),
        options.read(flags, Request),
        options.read(flags, Limits),
    )
    with server.listen(request.host, request.port) as listener:
        versions = Versions(local.model_dir, options.given(flags, Decoding), local.checkpoint)
        running = server.Server(listener, versions, limits)
        print(f"Serving version {versions.current.number} at {running.url}", flush=True)
        running.run()
