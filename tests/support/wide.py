"""The panel on a 1080p screen."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from support.judged import Unverified
from support.world import Panel


@cache
def on_a_wide_screen(png):
    panel = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE)
    screen = np.full((1080, 1920), 225, np.uint8)
    screen[: len(panel)] = panel[:, :1]
    cv2.putText(screen, "A panel of switches", (600, 540), cv2.FONT_HERSHEY_SIMPLEX, 2, 60, 3)
    return cv2.imencode(".png", screen)[1].tobytes()


class WidePanel(Panel):
    def _observe(self):
        seen = super()._observe()
        return replace(seen, screenshot=on_a_wide_screen(seen.screenshot))


class WideUnverified(WidePanel, Unverified):
    pass
