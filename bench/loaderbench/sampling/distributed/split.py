"""The arithmetic of a split: how many samples each step holds, and which of them are one rank's."""

from dataclasses import dataclass
from typing import NamedTuple


class StepSizes(NamedTuple):
    whole: int  # steps in which every rank has a full batch
    tail: tuple[int, ...] = ()  # the samples of each step after those
    dropped: int = 0  # samples for which there was no step; those of drop_last do not count


@dataclass(frozen=True)
class RankSplit:
    rank: int
    ranks: int
    evaluates: bool  # where equal steps and every sample cannot both be had, it keeps the samples

    def plan(self, count: int, size: int, drop_last: bool, borrows: bool = True) -> StepSizes:
        """The steps for `count` samples, at `size` a rank. They are one rank's batches of the same global size,
        unless the last would leave a rank empty: then it `borrows` from the one before."""
        step = size * self.ranks
        whole, rest = divmod(count, step)
        if drop_last or not rest:
            return StepSizes(whole)
        if rest < self.ranks and borrows and whole and size > 1:
            last = (step + rest) // 2
            return StepSizes(whole - 1, (step + rest - last, last))
        return StepSizes(whole, (rest,)) if rest >= self.ranks or self.evaluates else StepSizes(whole, (), rest)

    def own(self, count: int) -> slice:
        """This rank's part of a step. The first ranks take one sample more than the others."""
        each, extra = divmod(count, self.ranks)
        start = self.rank * each + min(self.rank, extra)
        return slice(start, start + each + (self.rank < extra))

    def own_batches(self, plan: StepSizes) -> int:
        return plan.whole + sum(count > self.rank for count in plan.tail)

    def own_samples(self, plan: StepSizes, size: int) -> int:
        return plan.whole * size + sum(part.stop - part.start for part in map(self.own, plan.tail))
