"""What a child of `python -m emberjit.compat` finds on PYTHONPATH. It gives way to emberjit."""

import emberjit.compat

emberjit.compat.install()
