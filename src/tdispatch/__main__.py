import sys

from tdispatch.tools.command_line import main

sys.exit(main())
