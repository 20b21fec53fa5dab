"""Signals that a run's coordinates were never converted to the screen's pixels."""

from collections.abc import Iterator, Sequence

from gaft.run import Run
from gaft.signals import Signal, SignalKind
from gaft.steps import StepFacts

GRID = 1000
# Many tasks stay in the top left of a wide screen, so this needs many places, mostly without effect.
MIN_PLACES = 6
NO_EFFECT_SHARE = 0.6
MIN_OUTSIDE = 3


def detect_wrong_scale(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    aimed = [facts for facts in steps if facts.step.points and facts.size]
    if not aimed or (size := aimed[-1].size) is None:
        return
    points = {point for facts in aimed for point in facts.step.points}
    right, bottom = max(point.x for point in points), max(point.y for point in points)
    outside = [facts for facts in aimed if facts.off_screen]
    ineffective = [facts for facts in aimed if facts.changed is False]
    screen = f"{size.width}x{size.height}"

    if max(right, bottom) <= 1 and len(aimed) > 1:
        detail = f"Every position is between 0 and 1: fractions were sent as pixels of a {screen} screen."
        yield Signal(SignalKind.wrong_scale, aimed[0].step.number, detail)
    elif len({facts.step.point for facts in outside}) >= MIN_OUTSIDE and right > size.width:
        detail = f"Positions reach x={right} and y={bottom}, as on a larger screen than this {screen} one."
        yield Signal(SignalKind.wrong_scale, outside[0].step.number, detail)
    elif (
        size.width >= 1.5 * GRID
        and 0.9 * GRID <= right <= GRID >= bottom
        and len({facts.step.point for facts in ineffective}) >= max(MIN_PLACES, NO_EFFECT_SHARE * len(points))
    ):
        detail = (
            f"No position passes {GRID} on a {screen} screen and {len(ineffective)} of {len(aimed)} had no "
            f"effect, as if a grid of {GRID} were sent as pixels."
        )
        yield Signal(SignalKind.wrong_scale, ineffective[0].step.number, detail)
