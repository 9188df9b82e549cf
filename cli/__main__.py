"""`python -m hermes_xml.cli`."""

import sys

from hermes_xml.cli.main import main

sys.exit(main())
