"""The released name of `benchmarks.drafts`."""

from functools import partial

from benchmarks.drafts import main
from benchmarks.results import run_script

if __name__ == "__main__":
    run_script(partial(main, "lookahead"))
