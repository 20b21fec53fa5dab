"""A local Linux desktop: real applications on a private display, confined by bubblewrap."""

DESKTOP_ACTIONS = (
    "An action is WAIT, DONE, FAIL, or Python that uses pyautogui and is run on the desktop. "
    "DONE and FAIL end the run."
)
