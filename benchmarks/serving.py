"""The serving overhead of any server, by URL. The same as `hermes-xml bench`."""

import sys

from hermes_xml.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["bench", *sys.argv[1:]]))
