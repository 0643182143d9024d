"""Serves a model over HTTP: POST /caption, TF Serving's REST routes, and a web page.

  vrcda serve --model_dir=export --port=8501
  curl --data-binary @photo.jpg http://127.0.0.1:8501/caption

Given an export folder, it serves the newest version that loads, and moves to each new one by itself.
The model's name is vrcda.
"""

import dataclasses
from typing import Annotated

from absl import flags as absl_flags

from tfrecords_tools.io.terminal import log
from vrcda_tf import options
from vrcda_tf.cli.caption import Local
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.serving.limits import Limits


@dataclasses.dataclass(frozen=True)
class ServeFlags:
    host: Annotated[str, "The address to listen on. 0.0.0.0 lets in anyone who can reach you."] = "127.0.0.1"
    port: Annotated[int, "The port. 0 picks a free one."] = 8501
    access_log: Annotated[bool, "Write a line for each request to standard error."] = False
    allowed_hosts: Annotated[
        tuple[str, ...], "The names under which a proxy offers a server on loopback."
    ] = ()


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, Local, ServeFlags, Limits, Decoding)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    from vrcda_tf.serving import server
    from vrcda_tf.serving.versions import Versions

    local, request = options.read(flags, Local), options.read(flags, ServeFlags)
    limits, decoding = options.read(flags, Limits), options.given(flags, Decoding)
    with server.listen(request.host, request.port) as listener:
        log.info(f"Loading {local.model_dir or 'the shipped model'}...")
        versions = Versions(local.model_dir, decoding, local.checkpoint, local.encoder_precision, local.names)
        running = server.Server(listener, versions, limits, request.access_log, request.allowed_hosts)
        print(f"Serving version {versions.current.number} at {running.url}", flush=True)
        running.run()
