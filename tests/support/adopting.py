"""Agents' folders as users have them, and the harnesses that `init` makes of them."""

import textwrap


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    return folder


def copied(draft, folder):
    theirs = {file.relative_to(draft.root): file.read_text() for file in draft.files}
    return write(folder, theirs | dict(draft.generated))
