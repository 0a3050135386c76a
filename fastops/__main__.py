"""`python -m fastops`."""

import argparse
import sys

from fastops._cli import bench, info, precompile


def _main() -> int:
    if sys.argv[1:2] == ["precompile"]:  # its arguments are mixed with a script's
        return precompile.run(sys.argv[2:])
    parser = argparse.ArgumentParser(prog="python -m fastops")
    commands = parser.add_subparsers(required=True, metavar="command")
    for name, module in {"bench": bench, "info": info, "precompile": precompile}.items():
        summary = module.__doc__
        commands.add_parser(name, help=summary, description=summary).set_defaults(run=module.run)
    return parser.parse_args().run()


if __name__ == "__main__":
    sys.exit(_main())
