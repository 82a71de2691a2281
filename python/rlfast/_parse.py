"""Settings as they are typed on the command line: Python's literals, and calls of models and schedules."""

import ast
import re

from rlfast._settings import Settings

_WORDS = {"none": None, "true": True, "false": False}
_SUFFIXES = {"k": "e3", "m": "e6"}


def parse_setting(text: str) -> object:
    """Read `0.01`, `5e6`, `5,000,000`, `5M`, `mean`, `raw` or `MLP((32,), 'tanh')`. Nothing is executed."""
    source = text.strip()
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", source):
        source = source.replace(",", "")
    elif re.fullmatch(r"[\d.]+[kKmM]", source):
        source = source[:-1] + _SUFFIXES[source[-1].lower()]
    try:
        return _value(ast.parse(source, mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"cannot read {text!r}: write it as in Python") from None
    except TypeError as error:
        raise ValueError(str(error)) from None


def parse_grid(words: list[str]) -> dict[str, list[object]]:
    """Read `lam=0,0.5 model=Tiles(4),Raw`, however the shell has split it at spaces."""
    grid: dict[str, str] = {}
    name = ""
    for word in words:
        values = grid.get(name, "")
        if (start := re.match(r"([\w-]+)=", word)) and values.count("(") == values.count(")"):
            if (name := start[1].replace("-", "_")) in grid:
                raise ValueError(f"the grid has {name} twice")
            grid[name] = word[start.end() :]
        elif name:
            grid[name] += f" {word}"
        else:
            raise ValueError(f"write the grid as name=value,value; {word!r} has no name")
    return {name: list(parse_setting(f"({values.strip(' ,[]')},)")) for name, values in grid.items()}  # type: ignore[call-overload]


def _value(node: ast.expr) -> object:
    if isinstance(node, ast.Tuple | ast.List):
        return tuple(map(_value, node.elts))
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    if not isinstance(call.func, ast.Name | ast.Attribute):
        try:
            return ast.literal_eval(node)
        except ValueError:
            raise SyntaxError from None
    name = call.func.id if isinstance(call.func, ast.Name) else call.func.attr  # "rl.MLP" is "MLP"
    classes = {known.lower(): cls for known, cls in Settings.by_name.items()}
    if name.lower() in classes:
        keywords = {str(keyword.arg): _value(keyword.value) for keyword in call.keywords}
        return classes[name.lower()](*map(_value, call.args), **keywords)
    if call is node:
        raise ValueError(f"there is no model or schedule called {name}")
    return _WORDS.get(name.lower(), name)
