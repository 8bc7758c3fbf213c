"""Make the reference show only what a user can type, and warn of whatever is not described.

A private alias or constant in a signature gives way to its value, and a role such as
``:class:`Clip``` becomes a link. Under ``mkdocs build --strict``, a warning fails the build.
"""

import re
from collections.abc import Iterator

import griffe

_logger = griffe.get_logger(__name__)

_NAME = re.compile(r"(?<![\w.'\"])[A-Za-z_]\w*")
_ROLE = re.compile(r":(?:attr|class|func|meth):`([\w.]+)`")
_PROTOCOLS = ("__add__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__")
_PRIVATE_CLASSES = {
    "Segments": "Sequence[Segment]",
    "Sliceable": "ArrayLike",
    "Url": "URL",
    "_BatchSampler": "Sized",
    "_Dataset": "Sized",
}


class PublicNames(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: object) -> None:
        exported = [module[name] for module in (pkg, pkg["nn"]) for name in module.exports]
        paths = {each.name: each.path for each in exported}
        for each in exported:
            if not each.is_module:
                _show_properties(each.final_target)
                for member in _with_members(each.final_target):
                    _show_values(member)
                    _require_description(member)
                    _link_roles(member, paths)


def _with_members(exported: griffe.Object) -> Iterator[griffe.Object]:
    yield exported
    for name, member in exported.all_members.items():
        if not name.startswith("_") or name in (*_PROTOCOLS, "__init__"):
            yield member.final_target if member.is_alias else member


def _show_properties(exported: griffe.Object) -> None:
    """Griffe takes a property of our own kind for a method."""
    for name, member in exported.all_members.items():
        method = member.final_target if member.is_alias else member
        decorators = method.decorators if isinstance(method, griffe.Function) else ()
        if any(str(decorator.value) == "_AssignableProperty" for decorator in decorators):
            attribute = griffe.Attribute(
                name, lineno=method.lineno, annotation=method.returns, docstring=method.docstring
            )
            method.parent.set_member(name, attribute)


def _show_values(member: griffe.Object) -> None:
    if isinstance(member, griffe.Attribute):
        member.annotation = _expanded(member.annotation, member.module)
    elif isinstance(member, griffe.Function):
        member.returns = _expanded(member.returns, member.module)
        for parameter in member.parameters:
            parameter.annotation = _expanded(parameter.annotation, member.module)
            parameter.default = _expanded(parameter.default, member.module)


def _expanded(expression: str | griffe.Expr | None, module: griffe.Module) -> str | None:
    def value_of(name: re.Match[str]) -> str:
        if name[0] in _PRIVATE_CLASSES:
            return _PRIVATE_CLASSES[name[0]]
        member = module.members.get(name[0])
        if member and member.is_alias:
            member = member.final_target if member.target_path.startswith("gpuload.") else None
        if isinstance(member, griffe.Attribute):
            return str(_expanded(member.value, member.module))
        return name[0]

    return None if expression is None else _NAME.sub(value_of, str(expression))


def _require_description(member: griffe.Object) -> None:
    described = member.parent if member.name == "__init__" else member
    if not described.docstring:
        _logger.warning("%s is public, and has no docstring.", described.path)
    elif isinstance(member, griffe.Function) and member.name not in _PROTOCOLS:
        for name in (parameter.name for parameter in member.parameters):
            is_attribute = member.name == "__init__" and name in described.members
            is_named = re.search(rf"\b{name}\b", described.docstring.value)
            if not (is_attribute or is_named or name in ("self", "cls")):
                _logger.warning("The docstring of %s leaves out %s.", described.path, name)


def _link_roles(member: griffe.Object, paths: dict[str, str]) -> None:
    def link(role: re.Match[str]) -> str:
        first, dot, rest = role[1].partition(".")
        return f"[`{role[1]}`][{paths[first]}{dot}{rest}]" if first in paths else f"`{role[1]}`"

    if member.docstring:
        member.docstring.value = _ROLE.sub(link, member.docstring.value)
