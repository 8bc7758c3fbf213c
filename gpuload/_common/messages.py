"""Messages that know which options they name, so that a command can show those as its flags."""

import ast
from collections.abc import Callable, Iterable, Iterator
from string import Formatter
from typing import Any, NamedTuple, Self

from gpuload._common.quoting import brief


class Option(NamedTuple):
    """An option that a message names."""

    name: str
    value: object
    """The value that goes with the name, or ``None`` if the message gives none."""
    text: str
    """How it is written in Python, such as ``size=224``."""


class Message(str):
    """A sentence for a Python programmer, which can be spelled again for a command's user.

    The template is that of ``str.format``, with three more kinds of field that name an option:

    - ``{@fps}`` is the name alone: ``fps``, or ``--fps``.
    - ``{fps=8}`` has a literal value: ``fps=8``, or ``--fps 8``.
    - ``{fps=}`` takes its value from the fact of that name. If there is none, it is ``fps=``.

    A fact that is itself a ``Message`` keeps its options. Text from a user or a file must be given
    as a fact, and never as a part of the template, as it may hold braces. ``{value!r}``
    shortens a huge value.
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, template: str, /, **facts: object) -> Self:
        return cls._of(_fill(template, facts))

    @classmethod
    def joined(cls, separator: str, texts: Iterable[str]) -> Self:
        """Join texts as ``str.join`` does, but keep the options of those that are messages."""
        parts: list[str | Option] = []
        for text in texts:
            parts += [separator, *_parts_of(text)]
        return cls._of(parts[1:])

    @classmethod
    def _of(cls, parts: Iterable[str | Option]) -> Self:
        parts = tuple(parts)
        text = "".join(part.text if isinstance(part, Option) else part for part in parts)
        message = super().__new__(cls, text)
        message.parts = parts
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self.parts,)


def respelled(text: str, spell: Callable[[Option], str | Option]) -> Message:
    """Replace each option that ``text`` names with other words, or with another option."""
    parts = _parts_of(text)
    return Message._of(spell(part) if isinstance(part, Option) else part for part in parts)


def reworded(text: str, change: Callable[[str], str]) -> Message:
    """Change the words of ``text``, and keep the options that it names."""
    return Message._of(p if isinstance(p, Option) else change(p) for p in _parts_of(text))


def _parts_of(text: str) -> tuple[str | Option, ...]:
    return text.parts if isinstance(text, Message) else (text,)


def _fill(template: str, facts: dict[str, object]) -> Iterator[str | Option]:
    for words, field, spec, conversion in Formatter().parse(template):
        yield words
        if field is None:
            continue
        name, equals, literal = field.partition("=")
        if name.startswith("@"):
            yield Option(name[1:], None, name[1:])
        elif literal:
            yield Option(name, ast.literal_eval(literal), field)
        elif equals and name in facts:
            value = facts[name]
            shown = brief(value) if isinstance(value, str) else format(value, spec or "")
            yield Option(name, value, f"{name}={shown}")
        elif equals:
            yield Option(name, None, field)
        else:
            fact = brief(facts[name]) if conversion == "r" else facts[name]
            yield from fact.parts if isinstance(fact, Message) else [format(fact, spec or "")]
