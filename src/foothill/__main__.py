"""`python -m foothill`, which is the `foothill` command."""

import sys

from foothill._cli.main import main

sys.exit(main())
