"""`python -m vrcda_tf` is the `vrcda` program."""

from vrcda_tf.cli.main import main

raise SystemExit(main())
