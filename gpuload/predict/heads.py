"""The things that a checkpoint predicts of a clip, and their best classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gpuload.labels.classes import Names
from gpuload.labels.heads import Head, by_head, head_name
from gpuload.labels.values import class_ids


class Ranking(NamedTuple):
    """Both are ``[clips, ranks]``, with the likeliest class first."""

    ids: Tensor
    probabilities: Tensor


@dataclass(frozen=True, slots=True, eq=False)
class ClassHead:
    key: Head
    size: int
    names: Names
    is_multi_label: bool

    @property
    def title(self) -> str:
        return head_name(self.key)

    def truth(self, label: Any) -> list[int]:
        """Return the classes that a clip has, by its label."""
        return class_ids(by_head(label).get(self.key)) or []

    def describe(self, class_id: int) -> dict[str, Any]:
        return {"id": class_id, "name": self.names.get(class_id, str(class_id))}

    def rank(self, logits: Tensor, most: int) -> Ranking:
        """Average the probabilities of ``[clips, views, classes]``, and keep the best.

        A multi-label head keeps all its classes, as its score needs them.
        """
        logits = logits.double()
        each = logits.sigmoid() if self.is_multi_label else logits.softmax(2)
        return _best(each.mean(1), self.size if self.is_multi_label else most)


@dataclass(frozen=True, slots=True, eq=False)
class ActionHead:
    """EPIC-Kitchens' action: a verb and a noun, ranked by the product of their probabilities."""

    title: str
    verb: ClassHead
    noun: ClassHead
    is_multi_label = False

    def truth(self, label: Any) -> list[int]:
        nouns = self.noun.truth(label)
        return [verb * self.noun.size + noun for verb in self.verb.truth(label) for noun in nouns]

    def describe(self, class_id: int) -> dict[str, Any]:
        verb, noun = divmod(class_id, self.noun.size)
        name = f"{self.verb.describe(verb)['name']} {self.noun.describe(noun)['name']}"
        return {"id": [verb, noun], "name": name}

    def rank(self, verbs: Ranking, nouns: Ranking, most: int) -> Ranking:
        """The best pairs are all made of the best verbs and the best nouns."""
        products = verbs.probabilities[:, :, None] * nouns.probabilities[:, None]
        ids = verbs.ids[:, :, None] * self.noun.size + nouns.ids[:, None]
        places, probabilities = _best(products.flatten(1), most)
        return Ranking(ids.flatten(1).gather(1, places), probabilities)


AnyHead = ClassHead | ActionHead


def _best(probabilities: Tensor, most: int) -> Ranking:
    """Of tied classes the lowest comes first, as with ``argmax``."""
    values, ids = torch.sort(probabilities, dim=1, descending=True, stable=True)
    return Ranking(ids[:, :most].clone(), values[:, :most].clone())


def heads_of(saved: Mapping[str, Any], label: Any) -> list[ClassHead]:
    """Return a checkpoint's heads. ``label`` is that of one of the clips to predict.

    The first release did not save which heads are multi-label. Its validation figures tell, and
    if there are none, only the label can.
    """
    figures = {name: own for epoch in saved["history"] for name, own in epoch["validation"].items()}

    def is_multi_label(head: Head) -> bool:
        if "multi_label" in saved:
            return bool(by_head(saved["multi_label"])[head])
        if head_name(head) in figures:
            return "mAP" in figures[head_name(head)]
        return isinstance(by_head(label).get(head), list | tuple)

    names, sizes = by_head(saved["classes"]), by_head(saved["model_options"]["num_classes"])
    return [ClassHead(h, size, names.get(h, {}), is_multi_label(h)) for h, size in sizes.items()]


def action_of(heads: list[ClassHead]) -> ActionHead | None:
    single = {head.key: head for head in heads if not head.is_multi_label}
    if not {"verb", "noun"} <= single.keys():
        return None
    title = "verb+noun" if any(head.key == "action" for head in heads) else "action"
    return ActionHead(title, single["verb"], single["noun"])
