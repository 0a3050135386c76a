"""`python -m fastops`."""

import argparse
import sys

from fastops._cli import bench, info


def _main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fastops")
    commands = parser.add_subparsers(required=True, metavar="command")
    for name, module in {"bench": bench, "info": info}.items():
        summary = module.__doc__
        commands.add_parser(name, help=summary, description=summary).set_defaults(run=module.run)
    return parser.parse_args().run()


if __name__ == "__main__":
    sys.exit(_main())
