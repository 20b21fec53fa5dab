"""Remedies for an agent that, like harnesses/desktop, takes a request part by part."""

from gaft import SignalKind
from harvest.roles.remedies.outdated import CHECKS_PARTS, READS_SCREENSHOT
from harvest.roles.remedies.remedy import After, OnReset, Remedy

FOR_DESKTOP = (
    Remedy(
        "open_parts",
        "Go on with a part that looks unfinished",
        "If a value that a part quotes went unused, or the screen did not change, the part gets up to two "
        "more tries, with other options. Those never delete anything, unless the part asks for it.",
        (SignalKind.unaddressed, SignalKind.done_after_no_effect, SignalKind.no_effect),
        "OpenParts",
        (
            OnReset("self.open_parts = OpenParts()"),
            After("screen", 'self.parts = self.open_parts.reopened(self.parts, screen, obs["screenshot"])'),
            After("options", "options = self.open_parts.untried(options)"),
            After("best", 'self.open_parts.record(best, screen, obs["screenshot"])'),
        ),
        ("split_request", "read_screen", "self.parts", "obs"),
        risks=(
            (
                "A part that worked without changing the screen, such as copying, or that quotes a name only "
                "as context, gets up to two more actions that nobody asked for, such as a rename or a paste."
            ),
        ),
        outdates=(*READS_SCREENSHOT, *CHECKS_PARTS),
        seed="desktop",
    ),
)
