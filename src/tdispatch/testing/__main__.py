"""`python -m tdispatch.testing DEVICE`: the conformance suite."""

import sys

from tdispatch.testing.conformance import main

if not __debug__:
    sys.exit("the checks are assertions, which -O would leave out")
sys.exit(main())
