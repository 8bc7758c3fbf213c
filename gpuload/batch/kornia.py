"""Kornia's transforms take only floats, and draw anew for each frame unless told not to."""

from typing import Any, TypeGuard

from torch import Tensor, nn


def is_kornia(augment: object) -> TypeGuard[nn.Module]:
    """A user's module that only holds some does not count, as it may convert the frames itself."""
    if type(augment) is nn.Sequential:
        return len(augment) > 0 and all(map(is_kornia, augment))
    libraries = {kind.__module__.partition(".")[0] for kind in type(augment).__mro__}
    return isinstance(augment, nn.Module) and "kornia" in libraries


class KorniaTransform:
    """Makes one of them a function from uint8 ``[T, 3, H, W]`` to the same."""

    def __init__(self, module: nn.Module) -> None:
        from kornia import augmentation, enhance

        def parts(*kinds: type) -> list[Any]:
            return [part for part in module.modules() if isinstance(part, kinds)]

        for part in parts(
            augmentation.Normalize, augmentation.Denormalize, enhance.Normalize, enhance.Denormalize
        ):
            raise ValueError(
                f"augment= holds Kornia's {type(part).__name__}, but its result must stay in the "
                "range of 0 to 1. Leave that out, and give the loader dtype=, mean= and std=."
            )
        for part in parts(augmentation.MixAugmentationBaseV2):
            if not isinstance(part, augmentation.RandomJigsaw):
                raise ValueError(
                    f"augment= holds Kornia's {type(part).__name__}, which would mix the frames of "
                    "one clip. To mix a batch's clips, use transform=."
                )
        self.draws_for_each_frame = bool(parts(augmentation.auto.PolicySequential))
        """RandAugment and its kin ignore ``same_on_batch``, so they must get a frame at a time."""
        self._module = module
        self._varying = [p for p in parts(nn.Module) if vars(p).get("same_on_batch") is False]
        self._axes = "BCTHW" if parts(augmentation.AugmentationBase3D) else "TCHW"
        for part in parts(augmentation.VideoSequential):
            self._axes = part.data_format

    def __call__(self, frames: Tensor) -> Any:
        floats = frames.float().div_(255)
        if self._axes != "TCHW":
            floats = floats[None].movedim(1, self._axes.index("T")).contiguous()
        self._draw_alike(True)
        try:
            result = self._module(floats)
        finally:
            self._draw_alike(False)  # The module is the user's, and may serve elsewhere too.
        if not isinstance(result, Tensor):
            return result
        if self._axes != "TCHW":
            result = result.movedim(self._axes.index("T"), 1)[0]
        return result.mul(255).round_().clamp_(0, 255).byte()

    def _draw_alike(self, same_on_batch: bool) -> None:
        for part in self._varying:
            part.same_on_batch = same_on_batch
