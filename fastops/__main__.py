"""`python -m fastops`."""

import argparse
import sys

from fastops._cli import bench, info, models, precompile


def _main() -> int:
    if sys.argv[1:2] == ["precompile"]:  # its arguments are mixed with a script's
        return precompile.run(sys.argv[2:])
    parser = argparse.ArgumentParser(prog="python -m fastops")
    commands = parser.add_subparsers(required=True, metavar="command")
    for name, module in {"bench": bench, "info": info, "precompile": precompile}.items():
        summary = module.__doc__
        commands.add_parser(name, help=summary, description=summary).set_defaults(run=module.run)
    inspect = commands.add_parser("inspect", help=models.__doc__, description=models.__doc__)
    inspect.add_argument("file", help="written by torch.export.save")
    given = parser.parse_args()
    return models.inspect(given.file) if "file" in given else given.run()


if __name__ == "__main__":
    sys.exit(_main())
