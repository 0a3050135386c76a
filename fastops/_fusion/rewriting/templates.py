"""Statements that reach a twin's *sites*: the objects in its one more closure cell."""

import ast
from typing import Any

SITES = ".sites"  # no identifier, and first among the free variables


class Templates:
    def __init__(self, *sites: Any) -> None:
        self.sites, self.uses = list(sites), 0

    def filled(self, template: str, place: ast.AST, **parts: Any) -> Any:
        """A statement from source, in which `sites` and the given names stand for other nodes.

        A name that is a whole statement may stand for a list of them.
        """
        self.uses += 1
        parts["sites"] = SITES

        class Filler(ast.NodeTransformer):
            def visit_Name(self, node: ast.Name) -> Any:
                part = parts.get(node.id, node.id)
                is_name = type(part) is str
                return ast.copy_location(ast.Name(part, node.ctx), node) if is_name else part

            def visit_Expr(self, node: ast.Expr) -> Any:
                part = parts.get(getattr(node.value, "id", ""))
                return part if type(part) is list else self.generic_visit(node)

        statement = ast.parse(template).body[0]
        for node in ast.walk(statement):
            ast.copy_location(node, place)
        return Filler().visit(statement)

    def added(self, site: Any) -> str:
        self.sites.append(site)
        return f"sites[{len(self.sites) - 1}]"
